#include "dataset/indexer.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/hash.h"
#include "base/path.h"
#include "base/random.h"
#include "base/text.h"
#include "base/threads.h"
#include "dataset/formats/folder.h"
#include "dataset/index/index_cache.h"
#include "dataset/pattern.h"
#include "dataset/shard_scan.h"
#include "store/open.h"

namespace headrace {
namespace {

// Opening a dataset may scan for minutes, but not for hours while GPUs wait. A local scan reads
// only headers; a remote one reads everything.
constexpr uint64_t kLargestLocalScan = 2048 * kGiB;
constexpr uint64_t kLargestRemoteScan = 32 * kGiB;

// Above this, a folder's index is trusted without listing the folder, which is what it is for.
constexpr uint64_t kMostFilesListedAgain = 200'000;

constexpr size_t kFoldersAtOnce = 8;
constexpr size_t kScansAtOnce = 8;
constexpr size_t kChecksAtOnce = 64;

uint64_t place_of(const Store& store, const Listing::Shard& shard) {
  return hash_bytes(store.place(shard.object.path));
}

bool is_same_version(const ShardInfo& info, const Object& object) {
  return info.size == object.size && (info.is_packed() || info.version == object.version);
}

// These have a table of their contents, which is all that a scan reads.
bool is_quick_to_scan(std::string_view name) {
  const std::string ending = lower(extension(name));
  return ending == "zip" || ending == "mds" || ending == "npy" || ending == "parquet";
}

// Whether the listing would have found this shard of an index, if it were still there.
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

}  // namespace

// Makes one index file, from shards that earlier indexes hold and shards that it scans.
class Indexer::Build {
 public:
  // `overruled` is a stale index beside the data that the result is to be used instead of.
  Build(Indexer& indexer, const Listing& listing,
        const std::optional<Object>& overruled = std::nullopt)
      : indexer_(indexer),
        store_(*indexer.store_),
        request_(indexer.request_),
        listing_(listing),
        cache_(indexer.cache_folder_(), store_.place(listing.folder)) {
    for (const Listing::Shard& shard : listing.shards) key_ = derive_key({key_, key_of(shard)});
    if (overruled) key_ = derive_key({key_, overruled->size, overruled->version});
  }

  std::shared_ptr<Index> cached() const { return cache_.find(key_); }

  std::shared_ptr<Index> into_cache(const std::shared_ptr<Index>& beside) {
    const AdvisoryLock lock = cache_.lock();
    if (auto built = request_.refresh ? nullptr : cached()) return built;  // by another rank
    cache_.prune();
    return write(cache_.path_of(key_), beside, {}, /*keeps_seek_tables=*/false);
  }

  std::shared_ptr<Index> into_file(const std::string& path, const std::shared_ptr<Index>& old) {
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

 private:
  // Where a shard's pages are: in an index, or else in the part that its scan left.
  struct Origin {
    std::shared_ptr<Index> index;
    size_t entry = 0;
    ShardInfo info;
  };

  uint64_t key_of(const Listing::Shard& shard) const {
    return derive_key({hash_bytes(shard.name), shard.object.size, shard.object.version,
                       request_.format ? static_cast<uint64_t>(*request_.format) : 0,
                       request_.folder_labels ? 1U : 0U, hash_bytes(request_.root)});
  }

  // The cached indexes, once they have had their say about shards that are smaller now.
  std::vector<std::shared_ptr<Index>> earlier_indexes() const {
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

  std::optional<Origin> reusable(const Listing::Shard& shard,
                                 std::span<const std::shared_ptr<Index>> indexes) const {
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

  ShardInfo start_of_info(const Listing::Shard& shard) const {
    return {.name = shard.name,
            .has_folder_labels = request_.folder_labels,
            .place = place_of(store_, shard)};
  }

  ScanRequest request_for(const Listing::Shard& shard) const {
    return {shard.object,
            start_of_info(shard),
            request_.format,
            dali_indexes_[&shard - listing_.shards.data()],
            request_.root,
            request_.open_store,
            [this](uint64_t bytes) { indexer_.advance(bytes); }};
  }

  // It leaves their parts, as a scan here does.
  void scan_elsewhere(std::vector<size_t> missing) const {
    std::erase_if(
        missing, [&](size_t i) { return cache_.find_part(key_of(listing_.shards[i])) != nullptr; });
    std::vector<ScanRequest> requests;
    requests.reserve(missing.size());
    for (const size_t i : missing) requests.push_back(request_for(listing_.shards[i]));
    request_.scan_elsewhere(requests, [&](size_t number, const ShardIndex& index) {
      cache_.add_part(key_of(listing_.shards[missing.at(number)]), index);
    });
  }

  ShardBuilder scan(const Listing::Shard& shard) const {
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

  ShardInfo scan_to_part(const Listing::Shard& shard) const {
    if (const auto part = cache_.find_part(key_of(shard))) {
      indexer_.advance(shard.object.size);
      return part->shards().at(0);
    }
    ShardIndex index = scan(shard).finish();
    cache_.add_part(key_of(shard), index);
    return std::move(index.info);
  }

  std::string pages_of(const Origin& origin, size_t number) const {
    if (origin.index) return std::string(origin.index->pages_of(origin.entry));
    const Listing::Shard& shard = listing_.shards[number];
    if (const auto part = cache_.find_part(key_of(shard))) return std::string(part->pages_of(0));
    return scan(shard).finish().pages;  // where there are no locks, another rank has tidied up
  }

  void prepare_scans(std::span<const size_t> missing) {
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

  std::shared_ptr<Index> write(const std::string& path, const std::shared_ptr<Index>& users,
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

  Indexer& indexer_;
  Store& store_;
  const IndexRequest& request_;
  const Listing& listing_;
  IndexCache cache_;
  std::vector<std::optional<Object>> dali_indexes_;  // for each shard
  std::shared_ptr<Index> users_;
  uint64_t key_ = 0;
};

void Indexer::expect_scan(const std::string& folder, uint64_t bytes) {
  const uint64_t limit = store_->traits(folder).is_local ? kLargestLocalScan : kLargestRemoteScan;
  to_scan_ += bytes;
  if (to_scan_ > limit && !request_.is_explicit) {
    fail(ErrorKind::kUsage,
         "{} has no index, and {} is too much to scan while opening; run `headrace index` on these "
         "shards once, best on the machine that stores them, or start at once with hr.Stream",
         store_->url(folder), format_size(to_scan_));
  }
}

void Indexer::advance(uint64_t bytes) {
  if (progress_ && to_scan_ > 0)
    progress_(std::min<uint64_t>(scanned_ += bytes, to_scan_), to_scan_);
}

bool Indexer::suits(const ShardInfo& info) const {
  const bool has_paths = info.format == FormatId::kManifest || info.format == FormatId::kCoco;
  if (has_paths && (info.is_root_given ? info.root : "") != request_.root) return false;
  return request_.format.value_or(info.format) == info.format &&
         (!request_.folder_labels || info.has_folder_labels || info.format == FormatId::kFolder);
}

std::optional<Object> Indexer::index_beside(const std::string& folder) const {
  try {
    Object file = store_->stat(path_in(*store_, folder, kIndexName)).object;
    // Some web servers answer every path with a page.
    if (!store_->traits(folder).can_list && !Index::is_index(*store_, file)) return std::nullopt;
    return file;
  } catch (const Error& error) {
    // And servers have many ways to say "not there", such as 403 and 400.
    const bool is_refusal = error.kind() == ErrorKind::kDenied || error.kind() == ErrorKind::kIo ||
                            error.kind() == ErrorKind::kChanged;
    if (error.kind() != ErrorKind::kNotFound && (!is_refusal || store_->traits(folder).is_local))
      throw;
    return std::nullopt;
  }
}

// Whether the index has every shard. One that it has in another version is an error.
bool Indexer::covers(const Index& index, const Listing& listing) const {
  const std::set<std::string_view> names = names_in(listing);
  for (const ShardInfo& info : index.shards()) {
    if (should_be_listed(info, listing, request_) && !names.contains(info.name)) {
      fail(ErrorKind::kChanged, "{} is gone, but the index {} has it",
           store_->url(path_in(*store_, listing.folder, info.name)), index.url());
    }
  }
  bool has_all = true;
  std::vector<std::pair<const Listing::Shard*, uint64_t>> copies;
  const auto fail_different = [&](const Listing::Shard& shard, std::string_view how) {
    fail(ErrorKind::kChanged, "{} differs from the index {} ({})", store_->url(shard.object.path),
         index.url(), how);
  };
  for (const Listing::Shard& shard : listing.shards) {
    const std::optional<size_t> entry = index.find(shard.name);
    has_all = has_all && entry && suits(index.shards()[*entry]);
    if (!entry) continue;
    const ShardInfo& info = index.shards()[*entry];
    if (info.size != shard.object.size)
      fail_different(shard, fmt::format("it has {} bytes, not {}", shard.object.size, info.size));
    if (info.is_packed()) continue;  // every read is checked against the index
    if (info.place != place_of(*store_, shard)) {
      copies.emplace_back(&shard, info.probe);
    } else if (info.version != shard.object.version) {
      fail_different(shard, "it has been modified");
    }
  }
  parallel_for(copies.size(), kChecksAtOnce, [&](size_t i) {
    const auto& [shard, probe] = copies[i];
    if (probe != (listing.has_sample_files() ? probe_of(listing.sample_files)
                                             : probe_of(*store_, shard->object))) {
      fail_different(*shard, "its content is another");
    }
  });
  return has_all;
}

// Where listing a folder is impossible or takes too long, its index says what it holds.
std::optional<IndexedFolder> Indexer::open_without_listing(
    Listing& listing, const std::shared_ptr<Index>& index) const {
  const bool can_list = store_->traits(listing.folder).can_list;
  if (const std::optional<size_t> entry = index->find("")) {
    const ShardInfo& info = index->shards()[*entry];
    if (!suits(info) || (can_list && info.samples <= kMostFilesListedAgain)) return std::nullopt;
    const Listing::Shard all{"", {listing.folder}};
    return IndexedFolder{
        listing.folder,
        index,
        {{.entry = *entry, .data = all.object, .is_copy = info.place != place_of(*store_, all)}}};
  }
  if (can_list) return std::nullopt;
  for (const ShardInfo& info : index->shards()) {
    if (info.format != FormatId::kFolder) listing.shards.push_back({info.name});
  }
  std::ranges::sort(listing.shards, path_less, &Listing::Shard::name);
  parallel_for(listing.shards.size(), kChecksAtOnce, [&](size_t i) {
    listing.shards[i].object =
        store_->stat(path_in(*store_, listing.folder, listing.shards[i].name)).object;
  });
  return std::nullopt;
}

IndexedFolder Indexer::assemble(const Listing& listing, std::shared_ptr<Index> index) {
  IndexedFolder result{listing.folder, std::move(index), {}, listing.warnings};
  std::vector<size_t> compressed;
  for (const Listing::Shard& shard : listing.shards) {
    const size_t entry = result.index->find(shard.name).value_or(SIZE_MAX);
    const ShardInfo& info = result.index->shards().at(entry);
    for (const std::string& warning : info.warnings)
      result.warnings.push_back(store_->url(shard.object.path) + ": " + warning);
    if (info.compression != Compression::kNone && !format_of(info.format).members_are_files)
      compressed.push_back(result.shards.size());
    result.shards.push_back(
        {.entry = entry, .data = shard.object, .is_copy = info.place != place_of(*store_, shard)});
  }
  parallel_for(compressed.size(), kScansAtOnce, [&](size_t i) {
    IndexedFolder::Shard& shard = result.shards[compressed[i]];
    bool has_begun = false;  // only a copy that is missing is work
    const ShardInfo& info = result.index->shards()[shard.entry];
    shard.data = naming(store_->url(shard.data.path), [&] {
      return copies_.get(*store_, shard.data, info.compression, [&](uint64_t bytes) {
        if (!std::exchange(has_begun, true)) expect_scan(listing.folder, shard.data.size);
        advance(bytes);
      });
    });
    shard.data.size = info.plain_size;
    shard.is_in_cache = true;
  });
  return result;
}

// Nothing where the index lacks a shard.
std::optional<IndexedFolder> Indexer::open_with(Listing& listing,
                                                const std::shared_ptr<Index>& index) {
  if (listing.pattern == kWholeFolder) {
    if (std::optional<IndexedFolder> trusted = open_without_listing(listing, index)) return trusted;
  }
  if (listing.shards.empty()) list_matches(*store_, request_.format, listing);
  return covers(*index, listing) ? std::optional(assemble(listing, index)) : std::nullopt;
}

IndexedFolder Indexer::open_listing(Listing listing, const std::shared_ptr<Index>& given) {
  if (given) {
    if (std::optional<IndexedFolder> folder = open_with(listing, given)) return std::move(*folder);
    fail(ErrorKind::kChanged, "the index {} does not cover {}, or was made with other options",
         given->url(), store_->url(listing.folder));
  }
  const std::optional<Object> beside = index_beside(listing.folder);
  std::shared_ptr<Index> users;
  std::optional<Error> stale;
  try {
    if (beside) users = std::make_shared<Index>(store_, *beside);
    std::optional<IndexedFolder> folder = users ? open_with(listing, users) : std::nullopt;
    if (folder && !request_.refresh) return std::move(*folder);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kChanged) throw;
    stale = error;
  }
  if (listing.shards.empty()) list_matches(*store_, request_.format, listing);

  // Where `headrace index --refresh` cannot write beside the data, it overrules from the cache.
  Build build(*this, listing, stale ? beside : std::nullopt);
  std::shared_ptr<Index> index = request_.refresh ? nullptr : build.cached();
  if (!index && stale && !request_.refresh) throw std::move(*stale);
  if (!index) index = build.into_cache(users);
  return assemble(listing, std::move(index));
}

std::vector<IndexedFolder> Indexer::open(std::span<const std::string> paths,
                                         const std::shared_ptr<Index>& given) {
  std::vector<Listing> listings = group_sources(*store_, paths);
  std::vector<IndexedFolder> folders(listings.size());
  parallel_for(listings.size(), kFoldersAtOnce,
               [&](size_t i) { folders[i] = open_listing(std::move(listings[i]), given); });
  return folders;
}

IndexedFolder Indexer::save(Listing listing, const std::string& path) {
  if (listing.shards.empty()) list_matches(*store_, request_.format, listing);
  if (listing.has_sample_files() && store_->traits("").is_local &&
      path.starts_with(listing.folder + "/") && file_name(path) != kIndexName) {
    fail(ErrorKind::kUsage,
         "{} would count as one of the folder's files; put it elsewhere, or name it {}", path,
         kIndexName);
  }
  std::shared_ptr<Index> old;
  try {
    if (std::filesystem::exists(path)) old = Index::open_local(path);
    for (size_t entry = 0; old && entry < old->shards().size(); ++entry) old->pages_of(entry);
  } catch (const Error& error) {
    if (!request_.refresh || error.kind() != ErrorKind::kChanged) throw;
    if (file_name(path) != kIndexName && !file_name(path).starts_with(".headrace-") &&
        !Index::is_index(*open_store(Url::parse(path), {}),
                         {path, std::filesystem::file_size(path)})) {
      fail(ErrorKind::kUsage, "{} is no index, so it is not overwritten", path);
    }
    old = nullptr;
  }
  if (old && !request_.refresh && covers(*old, listing)) return assemble(listing, old);
  std::shared_ptr<Index> index = Build(*this, listing).into_file(path, old);
  return assemble(listing, std::move(index));
}

}  // namespace headrace
