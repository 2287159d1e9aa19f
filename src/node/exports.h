#pragma once

#include <memory>
#include <string>
#include <vector>

#include "store/options.h"
#include "store/store.h"

namespace headrace {

struct Exports {
  std::shared_ptr<Store> store;
  std::string place;         // tells this set of roots from any other
  std::string cache_folder;  // this set of roots' own, so that no other data shows through it
  std::map<std::string, std::string> urls;  // by name
};

// A path that starts with it is the daemon's own.
bool is_reserved_name(std::string_view name);

// `roots` is one folder or URL, or several as NAME=URL. Throws kUsage for a wrong list.
Exports open_exports(const std::vector<std::string>& roots, const StoreOptions& options,
                     bool is_writable = false);

}  // namespace headrace
