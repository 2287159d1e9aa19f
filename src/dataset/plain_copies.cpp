#include "dataset/plain_copies.h"

#include <deque>
#include <filesystem>

#include "base/compression.h"
#include "base/hash.h"
#include "base/host.h"
#include "base/path.h"
#include "base/random.h"
#include "dataset/formats/npy_rows.h"
#include "dataset/inflated_source.h"
#include "dataset/store_source.h"

namespace headrace {
namespace {

namespace fs = std::filesystem;
using Sink = std::function<void(std::string_view)>;

constexpr std::chrono::hours kCopiesKeptFor{24 * 14};  // longer than a job that may be reading it

void copy_all(ByteSource& source, const Sink& write) {
  for (uint64_t offset = 0; offset < source.size(); offset += kMiB)
    write(source.view(offset, kMiB));
}

void inflate_all(ByteSource& source, Inflater::Kind kind, const Sink& write) {
  InflatedSource plain(source, kind);
  copy_all(plain, write);
}

// Rows are gathered from all over the file, so it and its inflated members are mapped.
void copy_as_rows(ByteSource& source, const std::string& folder, const Sink& write) {
  std::deque<Mapping> mappings;
  const auto mapped = [&](const std::function<void(const Sink&)>& fill) {
    const File file = scratch_file(folder);
    const uint64_t limit = fs::space(folder).available / 2;
    uint64_t size = 0;
    fill([&](std::string_view bytes) {
      if (size > limit) fail(ErrorKind::kIo, "it needs over half of the free space in {}", folder);
      file.write_at(std::exchange(size, size + bytes.size()), bytes);
    });
    return mappings.emplace_back(file).bytes();
  };
  const auto inflate = [&](std::string_view packed) {
    MemorySource member(packed);
    return mapped([&](const Sink& sink) { inflate_all(member, Inflater::Kind::kDeflate, sink); });
  };
  lay_out_rows(mapped([&](const Sink& sink) { copy_all(source, sink); }), inflate, write);
}

// Returns the bytes that are left.
uint64_t measure(const std::string& folder, bool removes_old) {
  uint64_t bytes = 0;
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, gone)) {
    if (removes_old &&
        entry.last_write_time(gone) < fs::file_time_type::clock::now() - kCopiesKeptFor &&
        fs::remove(entry.path(), gone))
      continue;
    const uint64_t size = entry.file_size(gone);
    bytes += gone ? 0 : size;
  }
  return bytes;
}

}  // namespace

Inflater::Kind inflater_for(Compression compression) {
  return compression == Compression::kZstd ? Inflater::Kind::kZstd : Inflater::Kind::kGzipOrZlib;
}

Compression recognise_compression(std::string_view head, std::string_view file_name) {
  using namespace std::string_view_literals;
  if (is_gzip(head)) return Compression::kGzip;
  if (is_zstd(head)) return Compression::kZstd;
  // zlib's header is only two bytes, so the content must bear it out.
  if (head.starts_with('\x78') && format_by_content(inflate_head(head, Compression::kZlib)))
    return Compression::kZlib;
  const auto refuse = [](std::string_view name) {
    fail(ErrorKind::kData, "it is a {} file, which Headrace cannot read; unpack it first", name);
  };
  for (const auto& [magic, name] : {std::pair{"\xfd\x37zXZ"sv, "xz"},
                                    {"7z\xbc\xaf"sv, "7z"},
                                    {"Rar!\x1a"sv, "RAR"},
                                    {"\x04\x22\x4d\x18"sv, "LZ4"},
                                    {"\x89HDF"sv, "HDF5"}}) {
    if (head.starts_with(magic)) refuse(name);
  }
  if (head.starts_with("BZh") && head.size() > 10 && head.substr(4, 6) == "1AY&SY") refuse("bzip2");
  if (file_name.ends_with(".br")) refuse("Brotli");
  if (file_name.ends_with(".snappy")) refuse("Snappy");
  return Compression::kNone;
}

std::string inflate_head(std::string_view head, Compression compression) {
  std::string room(4 * kKiB, '\0');
  const std::unique_ptr<Inflater> inflater = Inflater::create(inflater_for(compression));
  try {
    std::string_view plain = inflater->run(head, room);
    while (plain.empty() && inflater->is_at_end() && !head.empty())
      plain = inflater->run(head, room);
    return std::string(plain);
  } catch (const Error&) {
    return {};  // making the copy reports it
  }
}

void PlainCopies::reserve(const std::string& folder, uint64_t bytes) {
  const std::lock_guard lock(mutex_);
  if (!limit_) {
    used_ = measure(folder, false);
    const std::optional<std::string> chosen = environment("HEADRACE_INFLATED_SIZE");
    try {
      limit_ = chosen ? parse_size(*chosen) : (fs::space(folder).available + used_) / 2;
    } catch (const Error& error) {
      throw error.within("HEADRACE_INFLATED_SIZE");
    }
  }
  if (used_ + bytes > *limit_) {
    const uint64_t before = measure(folder, false);
    used_ -= std::min(used_, before - std::min(before, measure(folder, true)));
  }
  if (used_ + bytes > *limit_) {
    fail(ErrorKind::kIo,
         "its inflated copy would take {} above the limit of {}; raise HEADRACE_INFLATED_SIZE, set "
         "HEADRACE_CACHE_DIR "
         "to a larger disk, or make plain shards with `headrace pack`, a few at a time",
         folder, format_size(*limit_));
  }
  used_ += bytes;
}

Object PlainCopies::get(Store& store, const Object& object, Compression compression,
                        const std::function<void(uint64_t)>& on_advance) {
  const std::string folder = cache_folder_() + "/inflated";
  const std::string path =
      join_path(folder, hex(derive_key({hash_bytes(store.place(object.path)), object.size,
                                        object.version, static_cast<uint64_t>(compression)})));
  std::error_code ignored;
  if (!fs::exists(path)) {
    make_folders(folder);
    const AdvisoryLock lock(path + ".lock");
    if (!fs::exists(path)) {
      StoreSource source(store, object, on_advance);
      AtomicFile file(path);
      const Sink write = [&](std::string_view bytes) {
        reserve(folder, bytes.size());
        file.append(bytes);
      };
      if (compression == Compression::kNone) {
        copy_all(source, write);
      } else if (compression == Compression::kRows) {
        copy_as_rows(source, folder, write);
      } else {
        inflate_all(source, inflater_for(compression), write);
      }
      source.finish();
      file.commit(AtomicFile::Sync::kYes);
    }
    fs::remove(path + ".lock", ignored);
  }
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);  // it is in use
  return {path, fs::file_size(path), kAnyVersion, 1};  // its name changes with its content
}

}  // namespace headrace
