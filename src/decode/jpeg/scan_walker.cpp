#include "decode/jpeg/scan_walker.h"

#include <bit>

#include "base/error.h"

namespace headrace::jpeg {
namespace {

// More than the longest MCU, so that bounds need a check only behind each.
constexpr size_t kPaddingBytes = 4096;

// Beyond this, decoders overflow in ways of their own.
constexpr int32_t kLargestDc = 1 << 14;

[[noreturn]] void fail_irregular() { fail(ErrorKind::kData, "the scan is irregular"); }

[[gnu::always_inline]] inline int32_t read_difference(BitReader& in, const DcCodes& codes) {
  const uint64_t before = in.window();
  in.refill();
  const Code code = codes.read(before);
  in.skip(code.length);
  const auto bits = static_cast<int32_t>(in.window() >> 32 >> (32 - code.symbol));
  const auto is_negative = static_cast<int32_t>(static_cast<int64_t>(~in.window()) >> 63);
  in.skip(code.symbol);
  return bits - (is_negative & ((1 << code.symbol) - 1));
}

// Returns the coefficients passed. The lookup uses the bits from before the refill, so that it need
// not wait for that.
[[gnu::always_inline]] inline unsigned take_step(BitReader& in, const AcSkipper& skipper,
                                                 const AcSkipper::Lookup& lookup) {
  const uint64_t before = in.window();
  in.refill();
  const AcSkipper::Step* step = &lookup[before >> (64 - AcSkipper::kLookupBits)];
  if (step->bits == 0) [[unlikely]] {
    const AcSkipper::Step longer = skipper.long_step(before);
    in.skip(longer.bits);
    return longer.coefficients;
  }
  in.skip(step->bits);
  return step->coefficients;
}

[[gnu::always_inline]] inline void skip_ac(BitReader& in, const AcSkipper& skipper) {
  unsigned next = 1;
  while (next < 64 - AcSkipper::kLongestStride) next += take_step(in, skipper, skipper.strides());
  // A block also ends with its last coefficient, which a stride would not notice.
  while (next < 64) next += take_step(in, skipper, skipper.singles());
  if (next > 64 && next < AcSkipper::kEndOfBlock) fail_irregular();
}

void write_difference(BitWriter& out, const DcCodes& codes, int32_t difference) {
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint32_t>(std::abs(difference))));
  if (bits > DcCodes::kLargestSymbol) fail_irregular();
  const Code code = codes.code_of(bits);
  const uint32_t value = difference < 0 ? difference + (1 << bits) - 1 : difference;
  out.write(uint32_t{code.bits} << bits | value, code.length + bits);
}

}  // namespace

void ScanWalker::open(const Layout& layout, const Marks& marks) {
  blocks_.clear();
  for (size_t i = 0; i < layout.components.size(); ++i) {
    const auto [count, dc, ac] = layout.components[i];
    dc_codes_[dc].define(layout.dc_definitions[dc]);
    ac_skippers_[ac].define(layout.ac_definitions[ac]);
    blocks_.insert(blocks_.end(), count, {i, &dc_codes_[dc], &ac_skippers_[ac]});
  }
  marks_ = &marks;
  interval_ = layout.restart_interval > 0 ? layout.restart_interval : layout.mcus();
  unstuff(layout.data);
  mcu_ = 0;
  here_ = {};
}

void ScanWalker::unstuff(std::string_view stuffed) {
  data_.resize(std::max(data_.size(), stuffed.size() + kPaddingBytes));
  interval_ends_.clear();
  size_t size = 0;
  for (;;) {
    const size_t found = stuffed.find('\xff');
    if (found == std::string_view::npos || found + 1 == stuffed.size()) fail_irregular();
    size += stuffed.copy(&data_[size], found + 1);
    const auto marker = static_cast<uint8_t>(stuffed[found + 1]);
    stuffed.remove_prefix(found + 2);
    if (marker == 0) continue;
    const bool is_next_restart = marker == 0xd0 + interval_ends_.size() % 8;
    interval_ends_.push_back(--size);
    if (!is_next_restart) return;
  }
}

uint64_t ScanWalker::enter_interval() {
  const size_t number = mcu_ / interval_;
  if (number >= interval_ends_.size()) fail_irregular();
  if (number > 0 && mcu_ % interval_ == 0) {
    if ((here_.position + 7) / 8 != interval_ends_[number - 1]) fail_irregular();
    here_ = {interval_ends_[number - 1] * 8};
  }
  if (here_.position > interval_ends_[number] * 8) fail_irregular();
  return interval_ends_[number] * 8;
}

void ScanWalker::walk(uint32_t count, uint64_t limit) {
  BitReader in(data_.data(), here_.position);
  for (uint32_t i = 0; i < count; ++i) {
    for (const Block& block : blocks_) {
      here_.dc[block.component] += read_difference(in, *block.dc);
      if (std::abs(here_.dc[block.component]) > kLargestDc) fail_irregular();
      skip_ac(in, *block.ac);
    }
    if (in.position(data_.data()) > limit) fail_irregular();
  }
  here_.position = in.position(data_.data());
  mcu_ += count;
}

void ScanWalker::go_to(uint32_t mcu) {
  if (const uint32_t step = marks_->step; step > 0 && mcu / step * step > mcu_) {
    const Mark& mark = marks_->places.at(mcu / step - 1);
    const auto is_wild = [](int32_t value) { return value < -kLargestDc || value > kLargestDc; };
    if (mark.position < here_.position || mark.position > interval_ends_.back() * 8 ||
        std::ranges::any_of(mark.dc, is_wild))
      fail_irregular();
    here_ = mark;
    mcu_ = mcu / step * step;
  }
  while (mcu_ < mcu) walk(std::min(mcu, interval_end()) - mcu_, enter_interval());
}

void ScanWalker::copy_one(DcValues& dc, BitWriter& out) {
  const uint64_t limit = enter_interval();
  BitReader in(data_.data(), here_.position);
  for (const Block& block : blocks_) {
    const int32_t value = here_.dc[block.component] += read_difference(in, *block.dc);
    if (std::abs(value) > kLargestDc) fail_irregular();
    write_difference(out, *block.dc, value - std::exchange(dc[block.component], value));
    const uint64_t begin = in.position(data_.data());
    skip_ac(in, *block.ac);
    out.copy(data_.data(), begin, in.position(data_.data()));
  }
  here_.position = in.position(data_.data());
  if (here_.position > limit) fail_irregular();
  ++mcu_;
}

// Within an interval, only the first MCU's differences depend on what came before.
void ScanWalker::copy_to(uint32_t end, DcValues& dc, BitWriter& out) {
  while (mcu_ < end) {
    const uint32_t stop = std::min(end, interval_end());
    copy_one(dc, out);
    const uint64_t begin = here_.position;
    go_to(stop);
    out.copy(data_.data(), begin, here_.position);
    dc = here_.dc;
  }
}

}  // namespace headrace::jpeg
