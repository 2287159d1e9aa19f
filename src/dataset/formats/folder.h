#pragma once

#include <span>

#include "dataset/formats/format.h"

namespace headrace {

// A folder of sample files, in class folders or not. The index treats it as one shard, whose
// members are whole files: a sample's key, a dot, and the field as the index spells it.
extern const Format kFolderFormat;

// `files` are sorted by path_less and named relative to the folder; `classes` are its subfolders.
void scan_folder(std::span<const Object> files, std::span<const std::string> classes,
                 ShardBuilder& index);

}  // namespace headrace
