#pragma once

#include "store/rest/rest_store.h"

namespace headrace {

// Any web server, by range requests. Paths are as in the URL, with their query. An object's
// version is its ETag, else its Last-Modified.
class HttpStore final : public RestStore {
 public:
  HttpStore(const Url& url, const StoreOptions& options)
      : RestStore(options), origin_(fmt::format("{}://{}/", url.scheme, url.authority)) {}
  ~HttpStore() override { stop(); }

  StoreTraits traits(std::string_view /*path*/) const override {
    return {.can_list = false, .has_url_paths = true};
  }
  std::string url(std::string_view path) const override {
    return redacted(origin_ + std::string(path));
  }
  Entry stat(const std::string& path) override;
  ListPage list_page(const std::string& folder, const std::string& from) override;

 private:
  HttpRequest prepare(const RestCall& call) override;
  RestCall status_call(const std::string& path) const override;

  std::string origin_;
};

}  // namespace headrace
