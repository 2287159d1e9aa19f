#include "dataset/index_build.h"

#include "base/hash.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"
#include "base/threads.h"
#include "dataset/formats/folder.h"
#include "dataset/pattern.h"

namespace headrace {
namespace {

bool is_same_version(const ShardInfo& info, const Object& object) {
  return info.size == object.size && (info.is_packed() || info.version == object.version);
}

// These have a table of their contents, which is all that a scan reads.
bool is_quick_to_scan(std::string_view name) {
  const std::string ending = lower(extension(name));
  return ending == "zip" || ending == "mds" || ending == "npy" || ending == "parquet";
}

}  // namespace

uint64_t place_of(const Store& store, const Listing::Shard& shard) {
  return hash_bytes(store.place(shard.object.path));
}

bool should_be_listed(const ShardInfo& info, const Listing& listing, const IndexRequest& request) {
  if (listing.pattern.empty()) return false;
  if (info.format == FormatId::kFolder)
    return info.name.empty() && listing.pattern == kWholeFolder && !request.format;
  return request.format != FormatId::kFolder && matches_glob(listing.pattern, info.name);
}

std::set<std::string_view> names_in(const Listing& listing) {
  std::set<std::string_view> names;
  for (const Listing::Shard& shard : listing.shards) names.insert(shard.name);
  return names;
}

Indexer::Build::Build(Indexer& indexer, const Listing& listing,
                      const std::optional<Object>& overruled)
    : indexer_(indexer),
      store_(*indexer.store_),
      request_(indexer.request_),
      listing_(listing),
      cache_(indexer.cache_folder_(), store_.place(listing.folder)) {
  for (const Listing::Shard& shard : listing.shards) key_ = derive_key({key_, key_of(shard)});
  if (overruled) key_ = derive_key({key_, overruled->size, overruled->version});
}

std::shared_ptr<Index> Indexer::Build::into_cache(const std::shared_ptr<Index>& beside) {
  const AdvisoryLock lock = cache_.lock();
  if (auto built = request_.refresh ? nullptr : cached()) return built;  // by another rank
  cache_.prune();
  return write(cache_.path_of(key_), beside, {}, /*keeps_seek_tables=*/false);
}

std::shared_ptr<Index> Indexer::Build::into_file(const std::string& path,
                                                 const std::shared_ptr<Index>& old) {
  const AdvisoryLock lock = cache_.lock();
  std::vector<Origin> others;
  const std::set<std::string_view> names = names_in(listing_);
  for (size_t entry = 0; old && entry < old->shards().size(); ++entry) {
    const ShardInfo& info = old->shards()[entry];
    if (!names.contains(info.name) && !should_be_listed(info, listing_, request_))
      others.push_back({old, entry, info});
  }
  return write(path, old, std::move(others), /*keeps_seek_tables=*/true);
}

uint64_t Indexer::Build::key_of(const Listing::Shard& shard) const {
  return derive_key({hash_bytes(shard.name), shard.object.size, shard.object.version,
                     request_.format ? static_cast<uint64_t>(*request_.format) : 0,
                     request_.folder_labels ? 1U : 0U, hash_bytes(request_.root)});
}

std::vector<std::shared_ptr<Index>> Indexer::Build::earlier_indexes() const {
  std::vector<std::shared_ptr<Index>> indexes = cache_.all();
  for (const std::shared_ptr<Index>& index : indexes) {
    for (const auto& [name, object] : listing_.shards) {
      const std::optional<size_t> entry = index->find(name);
      if (!entry) continue;
      const ShardInfo& info = index->shards()[*entry];
      if (request_.refresh && !is_same_version(info, object)) IndexCache::remove(*index);
      // People take rows out of a manifest on purpose.
      if (!request_.refresh && !format_of(info.format).members_are_files &&
          object.size < info.size) {
        fail(ErrorKind::kChanged, "{} has shrunk from {} to {} bytes since it was indexed",
             store_.url(object.path), info.size, object.size);
      }
    }
  }
  return indexes;
}

std::optional<Indexer::Build::Origin> Indexer::Build::reusable(
    const Listing::Shard& shard, std::span<const std::shared_ptr<Index>> indexes) const {
  for (const std::shared_ptr<Index>& index : indexes) {
    const std::optional<size_t> entry = index->find(shard.name);
    if (!entry) continue;
    const ShardInfo& info = index->shards()[*entry];
    if ((info.is_packed() ? index == users_ : info.place == place_of(store_, shard)) &&
        is_same_version(info, shard.object) && indexer_.suits(info)) {
      return Origin{index, *entry, info};
    }
  }
  return std::nullopt;
}

ShardInfo Indexer::Build::start_of_info(const Listing::Shard& shard) const {
  return {.name = shard.name,
          .has_folder_labels = request_.folder_labels,
          .place = place_of(store_, shard)};
}

ScanRequest Indexer::Build::request_for(const Listing::Shard& shard) const {
  return {shard.object,
          start_of_info(shard),
          request_.format,
          dali_indexes_[&shard - listing_.shards.data()],
          request_.root,
          request_.open_store,
          [this](uint64_t bytes) { indexer_.advance(bytes); }};
}

void Indexer::Build::scan_elsewhere(std::vector<size_t> missing) const {
  std::erase_if(missing,
                [&](size_t i) { return cache_.find_part(key_of(listing_.shards[i])) != nullptr; });
  std::vector<ScanRequest> requests;
  requests.reserve(missing.size());
  for (const size_t i : missing) requests.push_back(request_for(listing_.shards[i]));
  request_.scan_elsewhere(requests, [&](size_t number, const ShardIndex& index) {
    cache_.add_part(key_of(listing_.shards[missing.at(number)]), index);
  });
}

ShardBuilder Indexer::Build::scan(const Listing::Shard& shard) const {
  if (!listing_.has_sample_files())
    return scan_shard(indexer_.store_, indexer_.copies_, request_for(shard));
  ShardInfo info = start_of_info(shard);
  info.format = FormatId::kFolder;
  info.size = info.plain_size = shard.object.size;
  info.version = shard.object.version;
  info.probe = probe_of(listing_.sample_files);
  ShardBuilder builder(std::move(info));
  scan_folder(listing_.sample_files, listing_.subfolders, builder);
  return builder;
}

ShardInfo Indexer::Build::scan_to_part(const Listing::Shard& shard) const {
  if (const auto part = cache_.find_part(key_of(shard))) {
    indexer_.advance(shard.object.size);
    return part->shards().at(0);
  }
  ShardIndex index = scan(shard).finish();
  cache_.add_part(key_of(shard), index);
  return std::move(index.info);
}

std::string Indexer::Build::pages_of(const Origin& origin, size_t number) const {
  if (origin.index) return std::string(origin.index->pages_of(origin.entry));
  const Listing::Shard& shard = listing_.shards[number];
  if (const auto part = cache_.find_part(key_of(shard))) return std::string(part->pages_of(0));
  return scan(shard).finish().pages;  // where there are no locks, another rank has tidied up
}

void Indexer::Build::prepare_scans(std::span<const size_t> missing) {
  require_finished(store_, listing_);
  dali_indexes_.resize(listing_.shards.size());
  std::atomic<uint64_t> bytes = 0;
  parallel_for(missing.size(), kScansAtOnce, [&](size_t i) {
    const Listing::Shard& shard = listing_.shards[missing[i]];
    dali_indexes_[missing[i]] = find_dali_index(store_, shard.object);
    if (!dali_indexes_[missing[i]] && !is_quick_to_scan(shard.name)) bytes += shard.object.size;
  });
  indexer_.expect_scan(listing_.folder, bytes);
  if (request_.scan_elsewhere) scan_elsewhere({missing.begin(), missing.end()});
}

std::shared_ptr<Index> Indexer::Build::write(const std::string& path,
                                             const std::shared_ptr<Index>& users,
                                             std::vector<Origin> others, bool keeps_seek_tables) {
  std::vector<std::shared_ptr<Index>> earlier = earlier_indexes();
  users_ = users;
  if (users && users->is_on_this_host()) earlier.insert(earlier.begin(), users);
  if (request_.refresh) earlier.clear();

  std::vector<Origin> origins;
  std::vector<size_t> missing;
  for (const Listing::Shard& shard : listing_.shards) {
    origins.push_back(reusable(shard, earlier).value_or(Origin()));
    if (!origins.back().index) missing.push_back(origins.size() - 1);
  }
  if (!listing_.has_sample_files()) prepare_scans(missing);
  parallel_for(missing.size(), kScansAtOnce, [&](size_t i) {
    origins[missing[i]].info = scan_to_part(listing_.shards[missing[i]]);
  });

  std::ranges::move(others, std::back_inserter(origins));
  std::vector<ShardInfo> infos;
  infos.reserve(origins.size());
  std::vector<std::string_view> seek_tables;
  for (Origin& origin : origins) {
    if (!keeps_seek_tables) origin.info.drop_seek_tables();
    if (origin.info.seek_bytes > 0)
      seek_tables.push_back(origin.index->seek_tables_of(origin.entry));
    infos.push_back(std::move(origin.info));
  }
  write_index(
      path, infos,
      [&](size_t i) { return pages_of(origins[i], i).substr(0, infos[i].pages_size()); },
      AtomicFile::Sync::kYes, seek_tables);
  for (const size_t i : missing) cache_.remove_part(key_of(listing_.shards[i]));
  return Index::open_local(path);
}

}  // namespace headrace
