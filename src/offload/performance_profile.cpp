#include "offload/performance_profile.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "device/host_library.hpp"

namespace offramp {
namespace {

/// Netlib's QR iteration, inverse iteration and MRRR are scalar and serial. MKL has its own.
bool has_serial_stage(const HardwareRates& hardware, const WorkItem& item) {
  constexpr std::array divide_and_conquer{Family::syevd, Family::sygvd, Family::gesdd};
  const bool is_nonsymmetric =
      item.routine.is_lapack() && item.routine.get_lapack_row().kind == ProblemKind::nonsymmetric;
  return (item.has_vectors || is_nonsymmetric) &&
         hardware.library_index != std::to_underlying(HostLibrary::Kind::mkl) &&
         !std::ranges::contains(divide_and_conquer, item.routine.family);
}

/// Amdahl's law, with a parallel fraction that falls for small problems. It errs on the high side,
/// so that a doubt keeps a call on the host.
double estimate_speedup(const HardwareRates& hardware, const WorkItem& item) {
  const int thread_count = hardware.thread_count;
  if (thread_count <= 1) return 1;
  double max_fraction = item.routine.is_level3() ? 0.995 : 0.95;
  double half_size = item.routine.is_level3() ? 60 : 150;
  if (item.routine.is_lapack()) {
    max_fraction = item.routine.get_lapack_row().kind <= ProblemKind::triangular ? 0.98 : 0.92;
    if (has_serial_stage(hardware, item)) max_fraction = 0.6;
    half_size = 400;
  }
  const double fraction = max_fraction / (1 + (half_size / std::cbrt(item.flops)));
  return 1 / (1 - fraction + (fraction / thread_count));
}

/// A routine at efficiency e spends 1 / `peak` seconds per operation on arithmetic, and
/// (1/e - 1) / `overhead` on the rest. Wider vectors or more FP64 units shorten only the first.
struct FlopRates {
  double peak;
  double overhead;
};

bool is_scalar(const HardwareRates& hardware) {
  return hardware.thread_count > 0 && hardware.fp32_flops == hardware.fp64_flops;
}

FlopRates get_flop_rates(const HardwareRates& hardware, const WorkItem& item) {
  const bool is_fp64 = is_double(item.routine.precision);
  const double peak = is_fp64 ? hardware.fp64_flops : hardware.fp32_flops;
  if (hardware.thread_count == 0) return {peak, hardware.fp32_flops};
  // The tables are from cores with AVX2. Half the bytes speed up about half of the rest.
  constexpr double avx2_flops = 48e9;
  const double overhead =
      is_scalar(hardware) ? peak
                          : avx2_flops * (is_fp64 || has_serial_stage(hardware, item) ? 1 : 1.4);
  const double speedup = estimate_speedup(hardware, item);
  return {peak * speedup, overhead * speedup};
}

double interpolate_efficiency(const EfficiencyCurve& curve, const HardwareRates& hardware,
                              const WorkItem& item) {
  // A GPU is bound by launch latency on a small square, and a thin problem amortizes part of that.
  const double size =
      hardware.thread_count == 0 ? std::sqrt(item.size * item.mean_size) : item.size;
  if (size < efficiency_sizes[0] && !is_scalar(hardware))
    return curve[0] * std::sqrt(size / efficiency_sizes[0]);
  constexpr double last_index = efficiency_sizes.size() - 1;
  const double position = std::clamp(std::log2(size / efficiency_sizes[0]) / 2, 0.0, last_index);
  const auto index = static_cast<std::size_t>(std::min(position, last_index - 1));
  return std::lerp(curve[index], curve[index + 1], position - static_cast<double>(index));
}

/// A GPU's memory delivers at least a byte for every 60 FP32 operations. Only MKL substitutes with
/// several threads.
double estimate_memory_seconds(const HardwareRates& hardware, const WorkItem& item) {
  constexpr double gpu_step_seconds = 0.3e-6;
  if (hardware.thread_count == 0)
    return (60 * item.bytes / hardware.fp32_flops) + (item.serial_step_count * gpu_step_seconds);
  const bool is_serial = item.serial_step_count > 0 &&
                         hardware.library_index != std::to_underlying(HostLibrary::Kind::mkl);
  return item.bytes / std::min(15e9 * (is_serial ? 1 : hardware.thread_count), 150e9);
}

}  // namespace

PerformanceProfile::PerformanceProfile(const HardwareRates& rates)
    : hardware{rates},
      efficiencies{&get_backends()[rates.backend_index].efficiencies[rates.library_index]} {}

PerformanceProfile::PerformanceProfile(const HardwareRates& rates, const Backend& backend,
                                       int host_thread_count)
    : PerformanceProfile{rates} {
  latencies = backend.latencies;
  latencies.compile_seconds = get_backends()[rates.backend_index].latencies.compile_seconds;
  transfer_rate = estimate_copy_rate(host_thread_count);
  if (rates.link_bytes > 0) transfer_rate = std::min(transfer_rate, rates.link_bytes);
}

void PerformanceProfile::share_among(int count) {
  rank_count = count;
  if (hardware.link_bytes > 0) transfer_rate = std::min(transfer_rate, hardware.link_bytes / count);
}

double PerformanceProfile::estimate_seconds(const WorkItems& items) const {
  double seconds = 0;
  for (const WorkItem& item : items) {
    if (efficiencies == nullptr || item.flops <= 0) continue;
    if (item.bytes > 0) {
      seconds += estimate_memory_seconds(hardware, item);
      continue;
    }
    const double efficiency = interpolate_efficiency(
        efficiencies->get_curve(item.routine, item.has_vectors), hardware, item);
    const auto [peak, overhead] = get_flop_rates(hardware, item);
    if (efficiency == 0 || peak == 0) return HUGE_VAL;
    seconds += item.flops * (efficiency >= 1 ? 1 / (efficiency * peak)
                                             : (1 / peak) + (((1 / efficiency) - 1) / overhead));
  }
  return seconds * rank_count;
}

double PerformanceProfile::infer_efficiency(const WorkItem& item, double seconds) const {
  const auto [peak, overhead] = get_flop_rates(hardware, item);
  const double excess = (seconds / item.flops) - (1 / peak);
  return excess <= 0 ? item.flops / (seconds * peak) : 1 / (1 + (excess * overhead));
}

double estimate_copy_rate(int thread_count) { return std::min(8e9 * thread_count, 40e9); }

}  // namespace offramp
