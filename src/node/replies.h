#pragma once

#include "net/http_message.h"

namespace headrace {

// Without the body where the request is a HEAD.
void respond(Connection& connection, const HttpHead& request, int status,
             const HttpHeaders& headers, std::string_view body);

// For after the last answer. Closing with a request's bytes unread would reset the connection, and
// could lose that answer.
void linger(Connection& connection);

}  // namespace headrace
