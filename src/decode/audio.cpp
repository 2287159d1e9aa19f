#include "decode/audio.h"

#ifdef HEADRACE_AUDIO
#include <sndfile.h>
#endif

#include <algorithm>
#include <cstdio>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"

namespace headrace {

bool looks_like_sound(std::string_view bytes) {
  const auto starts = [&](std::initializer_list<std::string_view> marks) {
    return std::ranges::any_of(marks,
                               [&](std::string_view mark) { return bytes.starts_with(mark); });
  };
  if (starts({"fLaC", "OggS", "ID3\x02", "ID3\x03", "ID3\x04", "NIST_1A", ".snd"})) return true;
  return bytes.size() >= 12 && starts({"RIFF", "RIFX", "RF64", "FORM"}) &&
         (bytes.substr(8, 4) == "WAVE" || bytes.substr(8, 3) == "AIF");
}

Sound::~Sound() = default;

#ifdef HEADRACE_AUDIO

namespace {

// libsndfile reads a WAV or AIFF file that was cut as a shorter one.
void require_whole_chunks(std::string_view bytes) {
  const bool is_aiff = bytes.starts_with("FORM");
  if (!is_aiff && !bytes.starts_with("RIF") && !bytes.starts_with("RF64")) return;
  constexpr uint32_t kLeastPlaceholder = 0x7fff0000;  // writers to a pipe cannot know the size
  std::optional<uint64_t> long_size;
  for (uint64_t at = 12; at + 8 <= bytes.size();) {
    const std::string_view name = bytes.substr(at, 4);
    const auto stored = load<uint32_t>(&bytes[at + 4]);
    const uint64_t size = is_aiff || bytes[3] == 'X' ? __builtin_bswap32(stored) : stored;
    if (name == "ds64" && at + 24 <= bytes.size()) long_size = load<uint64_t>(&bytes[at + 16]);
    if (name == (is_aiff ? "SSND" : "data")) {
      const uint64_t promised = size < kLeastPlaceholder ? size : long_size.value_or(0);
      if (promised > bytes.size() - at - 8)
        fail(ErrorKind::kData, "the sound is cut short: it has {} of its {} bytes",
             bytes.size() - at - 8, promised);
      return;
    }
    at += 8 + size + size % 2;
  }
}

}  // namespace

struct Sound::File {
  static File& of(void* self) { return *static_cast<File*>(self); }

  static sf_count_t seek(sf_count_t offset, int origin, void* self) {
    File& file = of(self);
    const sf_count_t from = origin == SEEK_SET   ? 0
                            : origin == SEEK_CUR ? file.position
                                                 : std::ssize(file.bytes);
    if (offset < -from || offset > INT64_MAX / 2 - from) return -1;
    return file.position = from + offset;
  }

  static sf_count_t read(void* into, sf_count_t size, void* self) {
    File& file = of(self);
    if (file.position >= std::ssize(file.bytes) || size < 0) return 0;
    const auto count =
        static_cast<sf_count_t>(file.bytes.copy(static_cast<char*>(into), size, file.position));
    file.position += count;
    return count;
  }

  std::string_view bytes;
  sf_count_t position = 0;
  SF_VIRTUAL_IO calls = {[](void* self) -> sf_count_t { return std::ssize(of(self).bytes); }, seek,
                         read, nullptr, [](void* self) { return of(self).position; }};
  SF_INFO info{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> handle{nullptr, sf_close};
};

Sound::Sound(std::string_view bytes, const AudioRecipe& recipe)
    : file_(std::make_unique<File>(File{bytes})), recipe_(recipe) {
  if (bytes.empty()) fail(ErrorKind::kData, "it is empty");
  const bool is_bare_mp3 = bytes.size() >= 2 && bytes[0] == '\xff' && (bytes[1] & 0xe0) == 0xe0;
  if (!looks_like_sound(bytes) && !is_bare_mp3)
    fail(ErrorKind::kData, "it is no sound; it starts with '{}'", printable(bytes, 16));
  require_whole_chunks(bytes);
  file_->handle.reset(sf_open_virtual(&file_->calls, SFM_READ, &file_->info, file_.get()));
  if (!file_->handle) fail(ErrorKind::kData, "the sound cannot be read: {}", sf_strerror(nullptr));
  rate_ = file_->info.samplerate;
  stored_channels_ = file_->info.channels;
  stored_frames_ = file_->info.frames;
  if (stored_frames_ > kMostAudioValues / stored_channels_)
    fail(ErrorKind::kData, "the sound's length is unknown, or above the limit of {} values",
         kMostAudioValues);
  if (recipe.rate.value_or(rate_) != rate_)
    fail(ErrorKind::kData, "the sound has {} frames a second, not {}", rate_, recipe.rate.value());
}

void Sound::decode(std::span<float> into) {
  constexpr size_t kFramesAtOnce = 4096;
  std::ranges::fill(into, 0.0F);
  std::vector<float> block(kFramesAtOnce * stored_channels_);
  const size_t wanted = std::min(frames(), stored_frames_);
  const float weight = recipe_.is_mono ? 1.0F / static_cast<float>(stored_channels_) : 1.0F;
  for (size_t done = 0; done < wanted;) {
    const auto asked = static_cast<sf_count_t>(std::min(kFramesAtOnce, wanted - done));
    const size_t count = sf_readf_float(file_->handle.get(), block.data(), asked);
    constexpr int kMp3 = 0x230000;  // whose length is only an estimate
    if (count == 0 && (file_->info.format & SF_FORMAT_TYPEMASK) == kMp3 &&
        stored_frames_ - done < kFramesAtOnce + stored_frames_ / 100)
      return;
    if (count == 0 || sf_error(file_->handle.get()) != 0)
      fail(ErrorKind::kData, "the sound is damaged or cut short after {} of its {} frames", done,
           stored_frames_);
    for (size_t channel = 0; channel < stored_channels_; ++channel) {
      float* plane = &into[(recipe_.is_mono ? 0 : channel) * frames() + done];
      for (size_t i = 0; i < count; ++i) {
        const float value = block[i * stored_channels_ + channel];
        plane[i] = recipe_.is_mono ? plane[i] + weight * value : value;
      }
    }
    done += count;
  }
}

#else

struct Sound::File {};

Sound::Sound(std::string_view /*bytes*/, const AudioRecipe& recipe) : recipe_(recipe) {
  fail(ErrorKind::kUsage,
       "this Headrace was built without audio; install libsndfile1-dev and build it again");
}

void Sound::decode(std::span<float> /*into*/) {}

#endif

}  // namespace headrace
