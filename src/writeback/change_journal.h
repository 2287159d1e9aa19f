#pragma once

#include "writeback/change.h"

namespace headrace {

// The changes that a staging folder has acknowledged, and which of them the origin has
// (docs/formats.md). Whatever returns is on the disk. For one thread at a time.
class ChangeJournal {
 public:
  struct Content {
    std::string destination;
    std::vector<Change> open;  // in order; their pieces have no keepers
    bool is_torn = false;      // it ends in a record that is not whole
  };

  // Throws kData for damage before the last record, and kUsage for a newer format.
  static Content read(const std::string& folder);

  // It starts anew, with `open`.
  ChangeJournal(std::string folder, std::string destination, std::span<const Change* const> open);

  // All or none of them.
  void add(std::span<const Change> changes);
  void note_sent(uint64_t number);

  // Whether it has grown enough to be worth starting anew.
  bool is_overgrown() const { return size_ > 4 * first_size_ + kMiB; }
  void start_anew(std::span<const Change* const> open);

 private:
  void append(std::string_view payload);

  std::string folder_;
  std::string destination_;
  std::optional<File> file_;  // none after a failure that left it in doubt
  uint64_t size_ = 0;
  uint64_t first_size_ = 0;
};

}  // namespace headrace
