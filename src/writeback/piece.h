#pragma once

#include <algorithm>

#include "store/store.h"

namespace headrace {

// The start of a local file, which does not change any more.
struct StagedPiece {
  std::string path;
  uint64_t size = 0;
  uint32_t crc = 0;
  std::shared_ptr<void> keeper;  // the file is there while this lives
};

uint64_t size_of(std::span<const StagedPiece> pieces);

// Gives the first `size` bytes of a file to `take` in turn, and returns their CRC-32C. A file that
// is shorter throws kData. Open to interrupts.
uint32_t scan_file(const File& file, uint64_t size,
                   const std::function<void(std::string_view)>& take = nullptr);

// Fills `into` from the pieces, as one file.
void read_pieces(std::span<const StagedPiece> pieces, uint64_t offset, std::span<char> into);

// Writes the pieces as one object, and calls `on_progress` now and then. Damage throws kData before
// anything appears on the store.
void send_pieces(
    std::span<const StagedPiece> pieces, Store& store, const std::string& path,
    const std::function<void()>& on_progress = [] {});

// What a disk has left for staging, which never takes the last of it.
uint64_t room_on_disk(const std::string& folder);

}  // namespace headrace
