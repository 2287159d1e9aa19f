#include "dataset/index/seek_pages.h"

#include <algorithm>

namespace headrace {

Extent read_seek_item(std::string_view item, const ShardInfo& shard) {
  if (item.empty()) return {};
  ByteReader in(item);
  const Extent extent{in.number(), in.number()};
  const bool fits = extent.size <= shard.largest_sample / kDataForEachSeekByte &&
                    extent.offset <= shard.seek_bytes &&
                    extent.size <= shard.seek_bytes - extent.offset;
  return fits ? extent : Extent();
}

std::string add_seek_pages(std::span<const uint32_t> sizes, ShardInfo& shard) {
  if (std::ranges::all_of(sizes, [](uint32_t size) { return size == 0; })) return {};
  std::string pages;
  std::vector<std::string> items;
  for (const uint32_t& size : sizes) {
    ByteWriter item;
    if (size > 0) {
      item.number(std::exchange(shard.seek_bytes, shard.seek_bytes + size));
      item.number(size);
    }
    items.push_back(item.take());
    if (items.size() < kPageSamples && &size != &sizes.back()) continue;
    const std::string page = make_page(std::exchange(items, {}));
    shard.page_sizes[static_cast<size_t>(Section::kSeek)].push_back(page.size());
    pages += page;
  }
  if (shard.seek_bytes + pages.size() <= shard.sample_bytes / kDataForEachSeekByte) return pages;
  shard.drop_seek_tables();
  return {};
}

}  // namespace headrace
