#pragma once

#include "store/foreign/bridge.h"
#include "store/options.h"
#include "store/url.h"

namespace headrace {

// Whatever fsspec knows, read-only, over a bridge. A file is looked at again after each read.
class ForeignStore final : public Store {
 public:
  // As many as the other side has threads.
  static constexpr size_t kCallsAtOnce = 16;

  ForeignStore(const Url& url, const StoreOptions& options)
      : scheme_(url.scheme + "://"),
        bridge_(options.bridge),
        timeout_(options.timeout),
        deadline_(options.deadline) {}
  ~ForeignStore() override { closing_ = true; }

  StoreTraits traits(std::string_view /*path*/) const override { return {}; }
  std::string url(std::string_view path) const override {
    return redacted(scheme_ + std::string(path));
  }
  Entry stat(const std::string& path) override;
  ListPage list_page(const std::string& folder, const std::string& from) override;
  void read(std::shared_ptr<const Read> read) override;

 private:
  std::shared_ptr<const Bridge::Call> call(Bridge::Call::Verb verb, const std::string& path,
                                           Duration timeout, uint64_t offset = 0,
                                           uint64_t size = 0);
  void read_together(const Read& read, std::span<const size_t> numbers);

  std::string scheme_;
  std::shared_ptr<Bridge> bridge_;
  Duration timeout_;
  Duration deadline_;
  std::atomic<bool> closing_{false};
  TaskPool readers_{"hr-foreign", kCallsAtOnce};
};

}  // namespace headrace
