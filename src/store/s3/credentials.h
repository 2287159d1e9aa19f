#pragma once

#include "store/s3/signature.h"

namespace headrace {

// From the first source that has any, in the order of AWS's own tools; else anonymous.
// `had_role` is set once an instance role was found: from then on, its absence is an outage.
AwsCredentials find_aws_credentials(const StoreOptions& options, bool& had_role);

// As configured, else us-east-1.
std::string aws_region(const StoreOptions& options);

}  // namespace headrace
