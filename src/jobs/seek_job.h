#pragma once

#include "dataset/dataset.h"
#include "decode/picture_decoder.h"

namespace headrace {

// Those of all JPEGs among a sample's fields, joined.
std::string make_seek_tables(const RawFields& fields, PictureDecoder& decoder);

// Reads the folder's shards that have no seek tables, and replaces its index, a mapped local file,
// with one that has them. A damaged sample gets none.
IndexedFolder add_seek_tables(const std::shared_ptr<Store>& store, IndexedFolder folder,
                              const DatasetOptions& options, const Progress& progress);

}  // namespace headrace
