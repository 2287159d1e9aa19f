#pragma once

#include "dataset/dataset.h"
#include "jobs/pack/packer.h"

namespace headrace {

// `headrace pack`. The same samples and options give the same bytes, and a second run goes on
// where the first stopped. `numbers`, if given, are the only samples to consider.
PackReport pack(const Dataset& dataset, const PackOptions& options,
                std::optional<std::vector<uint64_t>> numbers, const Progress& progress);

// The same for samples that the caller brings, in the order in which they come.
class SamplePack {
 public:
  explicit SamplePack(const PackOptions& options);

  // Uses the fields up. A sample without the field "__key__" gets its number.
  void add(std::span<RawFields> samples);
  PackReport finish(const std::vector<std::string>& classes);

 private:
  PackOptions options_;
  SamplePacker samples_;
  Packer packer_;
  std::set<std::string, std::less<>> names_;  // of the fields seen
};

}  // namespace headrace
