#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "dataset/index/shard_index.h"
#include "store/store.h"

namespace headrace {

// Neighbouring sources that lie in one folder, and so share an index.
struct Listing {
  struct Shard {
    std::string name;  // relative to the folder, and the same on every store
    Object object;
  };

  std::string folder;
  // For a folder ("**") or a glob: what was asked for. list_matches() then fills in the rest.
  std::string pattern;
  std::vector<Shard> shards;

  // Where the samples are files of their own, `shards` has one item that stands for them all.
  std::vector<Object> sample_files;  // named relative to the folder
  std::vector<std::string> subfolders;

  std::vector<std::string> warnings;

  bool has_sample_files() const { return !sample_files.empty(); }
};

inline constexpr std::string_view kWholeFolder = "**";

// While `pack` writes the shards of a folder, this file lies among them.
inline constexpr std::string_view kUnfinishedName = "headrace.unfinished";
inline constexpr std::string_view kUnfinishedStart = R"({"pack":)";
inline constexpr std::string_view kPackedPrefix = "shard-";

// Finds out what each path is, without listing any folder yet.
std::vector<Listing> locate_sources(Store& store, std::span<const std::string> paths);

// Every file that a located source stands for, hidden ones too, sorted.
std::vector<Listing::Shard> list_files(Store& store, Listing listing);

// Locates sources, and joins neighbouring files of one folder.
std::vector<Listing> group_sources(Store& store, std::span<const std::string> paths);

// A file of the listing, with its path in the store.
Object full_object(const Listing& listing, const Object& file);

// Lists what the pattern matches, and tells shards from sample files.
void list_matches(Store& store, std::optional<FormatId> format, Listing& listing);

// For shards that were named one by one. Listing a folder does this by itself.
void require_finished(Store& store, const Listing& listing);

// A hash of the names and sizes of sample files, which a copy of them has too.
uint64_t probe_of(std::span<const Object> sample_files);

}  // namespace headrace
