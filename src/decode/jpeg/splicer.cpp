#include "decode/jpeg/splicer.h"

#include "base/error.h"

namespace headrace::jpeg {
namespace {

// Costs of a coded byte, as shares of what libjpeg takes to pass over it.
constexpr double kWalkingCost = 0.35;
constexpr double kCopyingCost = 0.04;
constexpr double kGainWithoutRestarts = 0.2;  // with them libjpeg takes a slower path
constexpr double kSetUpBytes = 2000;

// libjpeg takes its slower path too where less than 512 bytes a block are left.
constexpr size_t kTrailingBytes = 512 * 10;

bool is_worth_cutting(const Layout& layout, bool has_marks, const Box& mcus) {
  const double all = layout.mcus();
  const double passed = (mcus.top + mcus.height) * static_cast<double>(layout.columns) / all;
  const double kept = static_cast<double>(mcus.size().area()) / all;
  const double gain =
      passed - kept + (layout.restart_interval > 0 ? kGainWithoutRestarts * kept : 0);
  const double cost = kCopyingCost + (has_marks ? 0 : kWalkingCost * passed);
  return (gain - cost) * static_cast<double>(layout.data.size()) > kSetUpBytes;
}

void put_big_endian(char* at, size_t value) {
  at[0] = static_cast<char>(value >> 8);
  at[1] = static_cast<char>(value);
}

}  // namespace

std::optional<Splicer::Part> Splicer::cut(const Layout& layout, const Marks& marks,
                                          const Box& box) {
  const Size mcu = layout.mcu;
  Box mcus{box.left / mcu.width, box.top / mcu.height};
  mcus.width = (box.left + box.width - 1) / mcu.width + 1 - mcus.left;
  mcus.height = (box.top + box.height - 1) / mcu.height + 1 - mcus.top;
  if (!is_worth_cutting(layout, marks.step > 0, mcus)) return std::nullopt;
  scan_.clear();
  try {
    walker_.open(layout, marks);
    DcValues dc{};
    for (int row = mcus.top; row < mcus.top + mcus.height; ++row) {
      const uint32_t first = static_cast<uint32_t>(row) * layout.columns + mcus.left;
      walker_.go_to(first);
      walker_.copy_to(first + mcus.width, dc, scan_);
    }
  } catch (const Error&) {
    return std::nullopt;
  }
  const int left = mcus.left * mcu.width;
  const int top = mcus.top * mcu.height;
  write_header(layout, {std::min(mcus.width * mcu.width, layout.size.width - left),
                        std::min(mcus.height * mcu.height, layout.size.height - top)});
  write_scan(scan_.finish());
  return Part{jpeg_, left, top};
}

void Splicer::write_header(const Layout& layout, Size size) {
  jpeg_ = "\xff\xd8";
  for (const std::string_view segment : layout.pixel_segments) jpeg_ += segment;
  const size_t frame = jpeg_.size();
  jpeg_ += layout.frame_segment;
  put_big_endian(&jpeg_[frame + 5], size.height);
  put_big_endian(&jpeg_[frame + 7], size.width);
  for (const Layout::Component& component : layout.components) {
    write_table(component.dc_table, walker_.dc_codes(component.dc_table).full_definition());
    write_table(0x10 + component.ac_table, layout.ac_definitions[component.ac_table]);
  }
  jpeg_ += layout.scan_segment;
}

void Splicer::write_table(int name, std::string_view definition) {
  std::array<char, 5> start = {'\xff', '\xc4', 0, 0, static_cast<char>(name)};
  put_big_endian(&start[2], definition.size() + 3);
  jpeg_.append(start.data(), start.size()).append(definition);
}

void Splicer::write_scan(std::string_view scan) {
  for (size_t found = 0; (found = scan.find('\xff')) != std::string_view::npos;) {
    jpeg_.append(scan.data(), found + 1).push_back('\0');
    scan.remove_prefix(found + 1);
  }
  jpeg_.append(scan).append("\xff\xd9").append(kTrailingBytes, '\0');
}

}  // namespace headrace::jpeg
