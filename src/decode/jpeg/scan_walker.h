#pragma once

#include <span>

#include "decode/jpeg/bits.h"
#include "decode/jpeg/huffman.h"
#include "decode/jpeg/layout.h"

namespace headrace::jpeg {

using DcValues = std::array<int32_t, kMostComponents>;

// All that it takes to go on behind an MCU.
struct Mark {
  uint64_t position = 0;  // in bits of the scan, without its stuffing and markers
  DcValues dc{};
};

// Marks behind every `step` MCUs.
struct Marks {
  uint32_t step = 0;
  std::vector<Mark> places;
};

// Moves through the MCUs of a scan, several times faster than decoding them. Data that libjpeg
// might read in any other way throws kData. Wrong marks give wrong bits, but nothing worse.
class ScanWalker {
 public:
  // Both must live while it walks.
  void open(const Layout& layout, const Marks& marks);

  const Mark& here() const { return here_; }
  const DcCodes& dc_codes(size_t table) const { return dc_codes_[table]; }
  size_t capacity() const { return data_.size(); }

  // Forwards only, to just behind the MCU before `mcu`.
  void go_to(uint32_t mcu);

  // Writes the MCUs from here to `end` so that they follow ones whose last values were `dc`, and
  // moves both on. The codes are those of DcCodes::full_definition().
  void copy_to(uint32_t end, DcValues& dc, BitWriter& out);

 private:
  struct Block {
    size_t component;
    const DcCodes* dc;
    const AcSkipper* ac;
  };

  void unstuff(std::string_view stuffed);
  uint32_t interval_end() const { return (mcu_ / interval_ + 1) * interval_; }
  // Passes a restart, if one is here. Returns where the bits of the next MCU must end at the
  // latest.
  uint64_t enter_interval();
  void walk(uint32_t count, uint64_t limit);
  void copy_one(DcValues& dc, BitWriter& out);

  std::array<DcCodes, 4> dc_codes_;
  std::array<AcSkipper, 4> ac_skippers_;
  std::vector<Block> blocks_;  // of an MCU
  const Marks* marks_ = nullptr;
  uint32_t interval_ = 0;  // of restarts, in MCUs
  std::string data_;
  std::vector<uint64_t> interval_ends_;  // in bytes of that
  uint32_t mcu_ = 0;
  Mark here_;
};

}  // namespace headrace::jpeg
