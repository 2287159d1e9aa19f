#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

namespace headrace {

struct AudioRecipe {
  std::optional<uint64_t> rate;    // any other is an error
  std::optional<uint64_t> frames;  // cut, or padded with silence, to so many
  bool is_mono = false;            // the mean of the channels
};

// Of all channels together: three hours of stereo at 48 kHz.
inline constexpr uint64_t kMostAudioValues = uint64_t{1} << 30;

bool looks_like_sound(std::string_view bytes);

// One WAV, FLAC or other file that libsndfile reads. Damage throws kData.
class Sound {
 public:
  // `bytes` must outlive it.
  Sound(std::string_view bytes, const AudioRecipe& recipe);
  ~Sound();

  uint64_t rate() const { return rate_; }
  // Of the result.
  size_t channels() const { return recipe_.is_mono ? 1 : stored_channels_; }
  size_t frames() const { return recipe_.frames.value_or(stored_frames_); }

  // Channel after channel, from -1 to 1.
  void decode(std::span<float> into);

 private:
  struct File;

  std::unique_ptr<File> file_;
  AudioRecipe recipe_;
  uint64_t rate_ = 0;
  size_t stored_channels_ = 0;
  size_t stored_frames_ = 0;
};

}  // namespace headrace
