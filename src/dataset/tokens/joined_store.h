#pragma once

#include "store/store.h"

namespace headrace {

// Stretches of objects on any stores, read as one object. Its path does not matter.
class JoinedStore final : public Store {
 public:
  struct Part {
    std::shared_ptr<Store> store;
    Object object;
    uint64_t offset = 0;
    uint64_t size = 0;
  };

  explicit JoinedStore(std::vector<Part> parts);

  StoreTraits traits(std::string_view /*path*/) const override { return {.can_list = false}; }
  std::string url(std::string_view path) const override;
  // With every part and its version, since the whole has none.
  std::string place(std::string_view path) const override;
  Entry stat(const std::string& path) override {
    return {Entry::Type::kFile, {path, ends_.back()}};
  }
  ListPage list_page(const std::string& /*folder*/, const std::string& /*from*/) override {
    return {};
  }
  void read(std::shared_ptr<const Read> read) override;

 private:
  std::vector<Part> parts_;
  std::vector<uint64_t> ends_;  // of each part, in the whole
};

}  // namespace headrace
