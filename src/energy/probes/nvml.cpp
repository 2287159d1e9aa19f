#include <dlfcn.h>

#include <memory>
#include <numeric>
#include <utility>

#include "base/error.h"
#include "energy/probes/probe.h"

namespace headrace::energy {
namespace {

constexpr const char* kNvmlLibrary = "libnvidia-ml.so.1";
constexpr int kNvmlDriverNotLoaded = 9;
constexpr unsigned kNvmlTextBytes = 96;

using Gpu = void*;

// The library stays loaded, since the job may use it too. Initialisations are counted by NVML.
class Nvml {
 public:
  explicit Nvml(void* library) : library_(library), status_(try_call("nvmlInit_v2")) {}
  ~Nvml() {
    if (status_ == 0) try_call("nvmlShutdown");
  }
  Nvml(const Nvml&) = delete;
  Nvml& operator=(const Nvml&) = delete;

  int status() const { return status_; }

  template <typename... Arguments>
  void call(const char* name, Arguments... arguments) const {
    if (const int status = try_call(name, arguments...); status != 0)
      fail(ErrorKind::kIo, "{}: {}", name, explain(status));
  }

  template <typename Value>
  Value get(const char* name, Gpu gpu) const {
    Value value{};
    call(name, gpu, &value);
    return value;
  }

  std::string text(const char* name, Gpu gpu) const {
    std::array<char, kNvmlTextBytes + 1> buffer{};
    call(name, gpu, buffer.data(), kNvmlTextBytes);
    return buffer.data();
  }

  std::string explain(int status) const {
    const auto to_text =
        reinterpret_cast<const char* (*)(int)>(::dlsym(library_, "nvmlErrorString"));
    const char* text = to_text == nullptr ? nullptr : to_text(status);
    return text != nullptr ? text : fmt::format("error {}", status);
  }

 private:
  template <typename... Arguments>
  int try_call(const char* name, Arguments... arguments) const {
    constexpr int kFunctionNotFound = 13;
    const auto function = reinterpret_cast<int (*)(Arguments...)>(::dlsym(library_, name));
    return function == nullptr ? kFunctionNotFound : function(arguments...);
  }

  void* library_;
  int status_;
};

// By the trapezoid rule.
std::function<Reading(Instant)> integral_of(std::function<double()> rate) {
  return [rate = std::move(rate), total = 0.0, last_rate = 0.0,
          last_time = std::optional<Instant>()](Instant time) mutable {
    const double current = rate();
    total += (current + std::exchange(last_rate, current)) / 2 * (time - last_time.value_or(time));
    last_time = time;
    return Reading{total};
  };
}

// It stays only if it can be read. Returns why not.
std::optional<Error> try_probe(Probe probe, Probes& probes) {
  try {
    probe.read(now());
  } catch (const Error& error) {
    return error;
  }
  probes.found.push_back(std::move(probe));
  return std::nullopt;
}

void find_gpu(const std::shared_ptr<const Nvml>& nvml, unsigned number, Probes& probes) {
  Gpu gpu = nullptr;
  nvml->call("nvmlDeviceGetHandleByIndex_v2", number, &gpu);
  std::string id = fmt::format("{}/gpu{}", boot_id(), number);
  std::string device = fmt::format("GPU {}", number);
  try {
    id = nvml->text("nvmlDeviceGetUUID", gpu);  // a container numbers its GPUs anew
    device += fmt::format(" ({})", nvml->text("nvmlDeviceGetName", gpu));
  } catch (const Error&) {
    device = fmt::format("GPU {}", number);
  }

  const auto busy = [nvml, gpu] {  // percentages: of kernels, then of memory
    return nvml->get<std::array<unsigned, 2>>("nvmlDeviceGetUtilizationRates", gpu)[0] / 100.0;
  };
  const auto counted = [nvml, gpu, counter = EnergyCounter(1e-3, {})](Instant time) mutable {
    return counter.advance(nvml->get<uint64_t>("nvmlDeviceGetTotalEnergyConsumption", gpu), time);
  };
  const auto watts = [nvml, gpu] {
    return nvml->get<unsigned>("nvmlDeviceGetPowerUsage", gpu) / 1000.0;
  };
  try_probe({{Quantity::kGpuBusy, id, device, "NVML"}, integral_of(busy), true}, probes);
  // A counter loses nothing when it is read less often.
  if (!try_probe({{Quantity::kGpu, id, device, "NVML's energy counter"}, counted, true}, probes))
    return;
  if (const auto failure = try_probe(
          {{Quantity::kGpu, id, device, "NVML's power, integrated"}, integral_of(watts)}, probes))
    throw Error(*failure);
}

}  // namespace

void find_gpus(const std::optional<std::vector<uint64_t>>& numbers, Probes& probes) {
  const auto have_none = [&](std::string reason, std::string remedy) {
    probes.absences.push_back({Quantity::kGpu, std::move(reason), std::move(remedy), true});
  };
  constexpr const char* kInstall =
      "if there is an NVIDIA GPU, install its driver; a container needs its 'utility' capability";
  constexpr const char* kCompare = "see whether `nvidia-smi` shows this user the GPU's power";
  if (numbers && numbers->empty()) return have_none(std::string(kNoGpuChosen), "name some in gpus");
  void* library = ::dlopen(kNvmlLibrary, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr)
    return have_none(fmt::format("NVML ({}) is not installed", kNvmlLibrary), kInstall);
  const auto nvml = std::make_shared<const Nvml>(library);
  if (nvml->status() == kNvmlDriverNotLoaded)
    return have_none("NVML: " + nvml->explain(nvml->status()), kInstall);

  unsigned count = 0;
  try {
    if (nvml->status() != 0) fail(ErrorKind::kIo, "NVML: {}", nvml->explain(nvml->status()));
    nvml->call("nvmlDeviceGetCount_v2", &count);
  } catch (const Error& error) {
    return probes.lack(Quantity::kGpu, error.what(), kCompare);
  }
  if (count == 0) return have_none("NVML knows of no GPU", kInstall);
  if (numbers && std::ranges::max(*numbers) >= count)
    fail(ErrorKind::kUsage, "there is no GPU {}; NVML knows of {}", std::ranges::max(*numbers),
         count);
  for (unsigned number = 0; number < count; ++number) {
    try {
      if (!numbers || std::ranges::count(*numbers, number) > 0) find_gpu(nvml, number, probes);
    } catch (const Error& error) {
      probes.lack(Quantity::kGpu, fmt::format("GPU {}: {}", number, error.what()), kCompare);
    }
  }
}

}  // namespace headrace::energy
