#include "jobs/seek_job.h"

#include <algorithm>

#include "base/path.h"
#include "dataset/index/seek_pages.h"
#include "jobs/sample_walk.h"

namespace headrace {
namespace {

// The tables of a dataset's samples, in a file, since they can take gigabytes.
struct MadeTables {
  File file;
  uint64_t bytes = 0;
  std::vector<uint32_t> sizes;
};

MadeTables make_all(const Dataset& dataset, const std::string& folder, const Progress& progress) {
  MadeTables made{scratch_file(folder)};
  SampleWalk walk{.end = dataset.size(), .progress = progress};
  walk.filter = {.pictures = true};
  walk.prepare = [&](const WalkedSample& walked) -> std::function<void()> {
    std::string tables;
    try {
      tables = with_fields(walked, [&](const RawFields& fields) {
        return make_seek_tables(fields, walked.decoder);
      });
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kData) throw;
    }
    return [&made, tables = std::move(tables)] {
      made.file.write_at(std::exchange(made.bytes, made.bytes + tables.size()), tables);
      made.sizes.push_back(static_cast<uint32_t>(tables.size()));
    };
  };
  walk_samples(dataset, walk);
  return made;
}

}  // namespace

std::string make_seek_tables(const RawFields& fields, PictureDecoder& decoder) {
  std::string tables;
  for (const RawField& field : fields) {
    if (const auto* bytes = std::get_if<std::string_view>(&field.value))
      tables += decoder.make_seek_table(*bytes);
  }
  return tables;
}

IndexedFolder add_seek_tables(const std::shared_ptr<Store>& store, IndexedFolder folder,
                              const DatasetOptions& options, const Progress& progress) {
  const Index& index = *folder.index;
  const std::string path = index.file().path;
  std::vector<ShardInfo> infos = index.shards();
  IndexedFolder lacking = folder;
  std::erase_if(lacking.shards, [&](const IndexedFolder::Shard& shard) {
    const ShardInfo& info = infos[shard.entry];
    return info.seek_bytes > 0 || info.stride > 0 || info.samples == 0;
  });
  const Dataset dataset(options, store, std::move(lacking));
  const MadeTables made = make_all(dataset, std::string(parent_path(path)), progress);

  if (made.bytes > 0) {
    const Mapping mapped(made.file);
    std::string_view left = mapped.bytes();
    std::vector<std::string> pages(infos.size());
    std::vector<std::string_view> tables(infos.size());
    for (size_t i = 0; i < infos.size(); ++i) tables[i] = index.seek_tables_of(i);
    for (const Shard& shard : dataset.shards()) {
      const auto sizes = std::span(made.sizes).subspan(shard.first_sample, shard.info->samples);
      ShardInfo& info = infos[shard.entry];
      if (info.seek_bytes == 0) {  // a shard may be listed twice
        pages[shard.entry] = add_seek_pages(sizes, info);
        tables[shard.entry] = left.substr(0, info.seek_bytes);
      }
      for (const uint32_t size : sizes) left.remove_prefix(size);
    }
    write_index(
        path, infos, [&](size_t i) { return std::string(index.pages_of(i)) + pages[i]; },
        AtomicFile::Sync::kYes, tables);
    folder.index = Index::open_local(path);
  }
  if (std::ranges::all_of(infos, [](const ShardInfo& info) { return info.seek_bytes == 0; }))
    folder.warnings.push_back(store->url(folder.folder) +
                              " has no seek tables: they are for baseline JPEGs of 4 KiB and more");
  return folder;
}

}  // namespace headrace
