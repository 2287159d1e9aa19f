#include "jobs/index_job.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "base/host.h"
#include "base/path.h"
#include "store/local/local_store.h"
#include "store/open.h"
#include "store/writer.h"

namespace headrace {
namespace {

IndexReport report_on(IndexedFolder folder) {
  IndexReport report{folder.index->url(), folder.index->file().size, folder.shards.size(), 0,
                     std::move(folder.warnings)};
  for (const IndexedFolder::Shard& shard : folder.shards)
    report.samples += folder.index->shards()[shard.entry].samples;
  return report;
}

// Writes the index to a path on any store, by way of a local file.
IndexReport save(Indexer& indexer, Listing listing, Store& target, const std::string& path) {
  if (target.traits(path).is_local) {
    make_folders(std::string(parent_path(path)));
    return report_on(indexer.save(std::move(listing), path));
  }
  const std::string local = join_path(cache_folder(), temporary_name());
  const std::unique_ptr<const std::string, void (*)(const std::string*)> remover(
      &local, [](const std::string* name) { ::unlink(name->c_str()); });
  if (const std::optional<Entry> old = stat_if_there(target, path)) {
    if (file_name(path) != kIndexName && !Index::is_index(target, old->object))
      fail(ErrorKind::kUsage, "{} is no index, so it is not overwritten", target.url(path));
    LocalStore files;
    files.put(local, read_now(target, old->object, 0, old->object.size));
  }
  try {
    IndexReport report = report_on(indexer.save(std::move(listing), local));
    ObjectWriter writer(target, path);
    writer.append(Mapping(File::open(local, O_RDONLY)).bytes());
    writer.commit();
    report.index_url = target.url(path);
    return report;
  } catch (const Error& error) {
    std::string message = error.what();
    if (const size_t at = message.find(local); at != std::string::npos)
      message.replace(at, local.size(), target.url(path));
    throw Error(error.kind(), message);
  }
}

IndexReport save_to_output(Indexer& indexer, Listing listing, const DatasetOptions& options) {
  const Url url = Url::parse(options.index);
  const std::shared_ptr<Store> target =
      open_store(url, StoreOptions::parse(options.storage_options));
  const std::optional<Entry> there = stat_if_there(*target, url.path);
  const bool is_folder =
      options.index.ends_with('/') || (there && there->type == Entry::Type::kFolder);
  return save(indexer, std::move(listing), *target,
              is_folder ? join_path(url.path, kIndexName) : url.path);
}

// Nothing where the data's folder cannot be written.
std::optional<std::vector<IndexReport>> save_beside(Indexer& indexer, const StoreSources& sources) {
  const StoreTraits traits = sources.store->traits("");
  if (traits.is_daemon || !traits.can_list) return std::nullopt;
  std::vector<IndexReport> reports;
  for (Listing& listing : group_sources(*sources.store, sources.paths)) {
    const std::string path = join_path(listing.folder, kIndexName);
    try {
      reports.push_back(save(indexer, std::move(listing), *sources.store, path));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kDenied) throw;
      return std::nullopt;
    }
  }
  return reports;
}

std::vector<IndexReport> keep_in_cache(const StoreSources& sources, const IndexRequest& request,
                                       const Progress& progress) {
  std::vector<IndexReport> reports;
  for (IndexedFolder& folder : open_sources(sources, request, nullptr, progress)) {
    reports.push_back(report_on(std::move(folder)));
    if (file_name(reports.back().index_url) != kIndexName) {
      reports.back().warnings.emplace_back(
          "the index cannot be written beside the data, so it is kept in the cache; --output "
          "chooses another place");
    }
  }
  return reports;
}

}  // namespace

std::vector<IndexReport> make_indexes(const DatasetOptions& options, bool refresh,
                                      const Progress& progress) {
  IndexRequest request = options.index_request();
  request.is_explicit = true;
  request.refresh = refresh;
  const std::vector<StoreSources> groups = shards_by_store(options);
  std::vector<IndexReport> reports;
  try {
    for (const StoreSources& sources : groups) {
      Indexer indexer(sources.store, request, cache_folder, progress);
      if (!options.index.empty()) {
        std::vector<Listing> listings = group_sources(*sources.store, sources.paths);
        if (groups.size() > 1 || listings.size() > 1)
          fail(ErrorKind::kUsage, "--output takes one folder, one glob, or shards of one folder");
        return {save_to_output(indexer, std::move(listings.front()), options)};
      }
      std::optional<std::vector<IndexReport>> made = save_beside(indexer, sources);
      if (!made) made = keep_in_cache(sources, request, progress);
      std::ranges::move(*made, std::back_inserter(reports));
    }
  } catch (const Error& error) {
    throw options.with_remedy(error);
  }
  return reports;
}

}  // namespace headrace
