#include "jobs/pack/pack_job.h"

#include <algorithm>
#include <filesystem>

#include "base/hash.h"
#include "base/host.h"
#include "base/random.h"
#include "base/text.h"
#include "dataset/values/convert.h"
#include "jobs/sample_walk.h"
#include "jobs/verify_job.h"
#include "plan/permutation.h"

namespace headrace {
namespace {

std::string key_of(const Sample& sample, const RawFields& fields) {
  if (sample.shard().has_stored_keys() || fields.find(kKeyField) != nullptr)
    return std::string(sample.key(fields));
  return numbered_key(sample.number());
}

// `known` are sorted.
void require_known_fields(const std::vector<std::string>& known, const PackOptions& options) {
  const auto is_known = [&](const std::string& name) {
    return name == kKeyField || std::ranges::binary_search(known, name);
  };
  const auto require = [&](bool holds, const std::string& name) {
    if (!holds)
      fail(ErrorKind::kUsage, "the source has no field '{}'; its fields are {}", printable(name),
           printable(join(known), 2000));
  };
  for (const std::string& name : options.fields) require(is_known(name), name);
  for (const std::string& text : options.where) {
    const std::string name = Condition::parse(text).field;
    require(std::ranges::any_of(names_behind(name), is_known), name);
  }
}

// A second run would take the output for a part of the source.
void require_apart(const Dataset& dataset, const std::string& destination) {
  const auto real = [](const std::string& url) {
    std::error_code unknown;
    const std::string path =
        url.starts_with('/') ? std::filesystem::weakly_canonical(url, unknown).string() : url;
    return path.ends_with('/') ? path : (unknown ? url : path) + "/";
  };
  const auto lies_in = [&](const std::string& inner, const std::string& outer) {
    return real(inner).starts_with(real(outer));
  };
  for (const Shard& shard : dataset.shards()) {
    const bool is_folder = shard.info->format == FormatId::kFolder;
    if (is_folder ? shard.info->name.empty() && lies_in(destination, shard.url)
                  : lies_in(shard.url, destination))
      fail(ErrorKind::kUsage, "the destination {} overlaps the source {}", destination, shard.url);
  }
}

std::vector<uint64_t> sorted_by_key(const Dataset& dataset, SampleWalk walk, bool skips_damaged) {
  std::vector<std::pair<std::string, uint64_t>> keyed(walk.end);
  walk.filter = {.key = true, .names = {std::string(kKeyField)}};
  walk.prepare = [&](const WalkedSample& walked) {
    keyed[walked.position].second = walked.number;
    try {
      keyed[walked.position].first = with_fields(
          walked, [&](const RawFields& fields) { return key_of(walked.loaded->sample, fields); });
    } catch (const Error& error) {
      if (!skips_damaged || !is_damage(error)) throw;
    }
    return nullptr;
  };
  walk_samples(dataset, walk);
  std::ranges::sort(keyed);
  std::vector<uint64_t> numbers;
  numbers.reserve(keyed.size());
  for (const auto& [key, number] : keyed) numbers.push_back(number);
  return numbers;
}

// A fingerprint alone does not see every change.
uint64_t version_of_source(const Dataset& dataset,
                           const std::optional<std::vector<uint64_t>>& numbers) {
  uint64_t version = derive_key({dataset.fingerprint(), hash_bytes(dataset.options().labels),
                                 numbers ? hash_bytes(bytes_in(*numbers)) : 0});
  for (const Shard& shard : dataset.shards()) {
    const ShardInfo& info = *shard.info;
    version =
        derive_key({version, info.is_packed() ? info.content
                                              : derive_key({info.version, shard.data.version})});
  }
  return version;
}

PackReport pack_in_order(const Dataset& dataset, const PackOptions& options, Packer& packer,
                         SampleWalk walk) {
  const SamplePacker samples(options);
  walk.begin = packer.position();
  if (!options.fields.empty() && options.where.empty()) {
    walk.filter = {.key = true, .names = {options.fields.begin(), options.fields.end()}};
    walk.filter.names.emplace(kKeyField);
  }
  walk.prepare = [&](const WalkedSample& walked) -> std::function<void()> {
    try {
      const auto packed =
          std::make_shared<std::optional<PackedSample>>(with_fields(walked, [&](RawFields fields) {
            std::string key = key_of(walked.loaded->sample, fields);
            return samples.pack(std::move(key), std::move(fields), walked.decoder);
          }));
      return [&packer, packed] { packer.add(*packed); };
    } catch (const Error& error) {
      if (!options.skips_damaged || !is_damage(error)) throw;
      return [&packer, error] { packer.skip_damaged(error); };
    }
  };
  walk_samples(dataset, walk);
  return packer.finish(dataset.classes());
}

}  // namespace

PackReport pack(const Dataset& dataset, const PackOptions& options,
                std::optional<std::vector<uint64_t>> numbers, const Progress& progress) {
  options.validate();
  require_known_fields(dataset.fields(), options);
  if (!dataset.class_conflict().empty())
    fail(ErrorKind::kUsage, "{}; pack them apart, or pack what they were made from",
         dataset.class_conflict());
  require_apart(dataset, open_pack_destination(options).url());
  Packer packer(options, version_of_source(dataset, numbers));
  try {
    SampleWalk walk{.end = numbers ? numbers->size() : dataset.size()};
    const Permutation shuffled(std::max<uint64_t>(walk.end, 1), derive_key({options.seed}));
    walk.number_at = [&](uint64_t position) {
      if (options.shuffle) position = shuffled(position);
      return numbers ? (*numbers)[position] : position;
    };
    if (options.sort) numbers = sorted_by_key(dataset, walk, options.skips_damaged);
    walk.progress = progress;
    return pack_in_order(dataset, options, packer, std::move(walk));
  } catch (const Error& error) {
    throw dataset.options().with_remedy(error);
  }
}

SamplePack::SamplePack(const PackOptions& options)
    : options_(options), samples_(options), packer_(options, std::nullopt) {}

void SamplePack::add(std::span<RawFields> samples) {
  std::vector<std::optional<PackedSample>> packed(samples.size());
  std::vector<std::optional<Error>> damage(samples.size());
  for (const RawFields& fields : samples) {
    for (const RawField& field : fields) {
      if (names_.size() < kMostFields && !names_.contains(field.name)) names_.emplace(field.name);
    }
  }
  const uint64_t first = packer_.position();
  const size_t threads = std::min(usable_cores(), samples.size());
  parallel_for(threads, threads, [&](size_t thread) {
    PictureDecoder decoder;
    for (size_t i = thread; i < samples.size(); i += threads) {
      const RawField* own = samples[i].find(kKeyField);
      const std::string key =
          own != nullptr ? std::string(as_bytes(own->value)) : numbered_key(first + i);
      try {
        packed[i] = samples_.pack(key, std::move(samples[i]), decoder);
      } catch (const Error& error) {
        damage[i] = error.within(fmt::format("sample {} ('{}')", first + i, printable(key)));
      }
    }
  });
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!damage[i]) {
      packer_.add(packed[i]);
    } else if (options_.skips_damaged && damage[i]->kind() == ErrorKind::kData) {
      packer_.skip_damaged(*damage[i]);
    } else {
      throw std::move(*damage[i]);
    }
  }
}

PackReport SamplePack::finish(const std::vector<std::string>& classes) {
  require_known_fields({names_.begin(), names_.end()}, options_);
  return packer_.finish(classes);
}

}  // namespace headrace
