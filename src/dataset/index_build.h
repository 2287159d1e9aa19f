#pragma once

#include <set>

#include "dataset/index/index_cache.h"
#include "dataset/indexer.h"
#include "dataset/shard_scan.h"

namespace headrace {

constexpr size_t kScansAtOnce = 8;

uint64_t place_of(const Store& store, const Listing::Shard& shard);
// Whether the listing would have found this shard of an index, if it were still there.
bool should_be_listed(const ShardInfo& info, const Listing& listing, const IndexRequest& request);
std::set<std::string_view> names_in(const Listing& listing);

// Makes one index file, from shards that earlier indexes hold and shards that it scans.
class Indexer::Build {
 public:
  // `overruled` is a stale index beside the data that the result is to be used instead of.
  Build(Indexer& indexer, const Listing& listing,
        const std::optional<Object>& overruled = std::nullopt);
  std::shared_ptr<Index> cached() const { return cache_.find(key_); }

  std::shared_ptr<Index> into_cache(const std::shared_ptr<Index>& beside);
  std::shared_ptr<Index> into_file(const std::string& path, const std::shared_ptr<Index>& old);

 private:
  // Where a shard's pages are: in an index, or else in the part that its scan left.
  struct Origin {
    std::shared_ptr<Index> index;
    size_t entry = 0;
    ShardInfo info;
  };

  uint64_t key_of(const Listing::Shard& shard) const;
  // The cached indexes, once they have had their say about shards that are smaller now.
  std::vector<std::shared_ptr<Index>> earlier_indexes() const;
  std::optional<Origin> reusable(const Listing::Shard& shard,
                                 std::span<const std::shared_ptr<Index>> indexes) const;
  ShardInfo start_of_info(const Listing::Shard& shard) const;
  ScanRequest request_for(const Listing::Shard& shard) const;
  // It leaves their parts, as a scan here does.
  void scan_elsewhere(std::vector<size_t> missing) const;
  ShardBuilder scan(const Listing::Shard& shard) const;
  ShardInfo scan_to_part(const Listing::Shard& shard) const;
  std::string pages_of(const Origin& origin, size_t number) const;
  void prepare_scans(std::span<const size_t> missing);
  std::shared_ptr<Index> write(const std::string& path, const std::shared_ptr<Index>& users,
                               std::vector<Origin> others, bool keeps_seek_tables);

  Indexer& indexer_;
  Store& store_;
  const IndexRequest& request_;
  const Listing& listing_;
  IndexCache cache_;
  std::vector<std::optional<Object>> dali_indexes_;  // for each shard
  std::shared_ptr<Index> users_;
  uint64_t key_ = 0;
};

}  // namespace headrace
