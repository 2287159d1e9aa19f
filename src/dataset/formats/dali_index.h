#pragma once

#include "dataset/formats/format.h"

// The .idx files of DALI's tfrecord2idx and wds2idx, which spare a shard its scan. Reads still
// check each record and each tar header.
namespace headrace {

// Adds the samples that `text` lists. Throws kData, perhaps after adding some, where it does not
// describe this shard in full, or lacks the members' names.
void scan_with_dali_index(std::string_view text, ByteSource& shard, ShardBuilder& index);

}  // namespace headrace
