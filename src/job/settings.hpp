// A job's settings, from the command line and the environment.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <span>
#include <string>
#include <string_view>

#include "base/fixed_string.hpp"
#include "calls/scalapack_table.hpp"
#include "device/device_name.hpp"

namespace offramp {

enum class OffloadMode : std::uint8_t { automatic, always, never };

/// Parses "auto", "always" or "never". Throws `bad_argument`.
OffloadMode parse_offload_mode(std::string_view text);

/// By counter index.
using RoutineSet = std::array<bool, counter_count>;

/// Parses a list of routines and families, such as "dgeev,gemv,pdsyevd,pgemm". Throws
/// `bad_argument`.
RoutineSet parse_routine_set(std::string_view list);

struct MemoryLimit {
  std::uint64_t bytes = ~std::uint64_t{0};
  double fraction = 0;  ///< of the device's memory; 0 if `bytes` applies

  /// Parses "64M", "1.5GiB" or "40%". Units are powers of 1024. Throws `bad_argument`.
  static MemoryLimit parse(std::string_view text);

  std::uint64_t get_bytes(std::uint64_t total) const {
    return fraction > 0 ? static_cast<std::uint64_t>(fraction * static_cast<double>(total)) : bytes;
  }
};

struct JobSettings {
  OffloadMode mode = OffloadMode::automatic;
  bool no_fallback = false;
  bool ranks_may_differ = false;
  bool no_residency = false;
  bool has_trace = false;
  bool is_timed = false;  ///< every call is timed, and counted by size
  MemoryLimit memory;
  std::int64_t max_tile_size = 0;
  RoutineSet is_skipped{};
  std::array<DeviceName, max_devices> device_names;
  std::size_t device_count = 0;
  bool has_named_device = false;  ///< --device was given
  bool has_named_worker = false;  ///< --device names a CPU worker, which then also runs regions
  bool uses_any_gpu = false;      ///< no ordinal was given, so ranks use all visible GPUs
  std::uint64_t job_id = 0;       ///< shared by ranks that each have their own `offramp run`
  bool is_one_of_several_launchers = false;  ///< set in those ranks
  int rank = -1;                             ///< in an MPI job
  std::uint64_t server_settings_hash = 0;
  FixedString<800> visible_gpus;  ///< in `offramp run` itself
  FixedString<64> socket_name;
  std::array<char, 4096> python_hooks_path{};
  std::array<char, 4096> engine_path{};
  std::array<char, 4096> plugin_path{};

  std::span<const DeviceName> get_devices() const { return {device_names.data(), device_count}; }
  bool has_surveyed_gpu() const {
    return std::ranges::any_of(get_devices(),
                               [](DeviceName name) { return name.get_backend().is_surveyed; });
  }

  /// Returns the mask of the devices that a process uses unless it `needs_assignment`.
  std::uint32_t get_default_assignment() const {
    return uses_any_gpu ? 1 : (1U << device_count) - 1;
  }

  /// A rank that has set CUDA_VISIBLE_DEVICES itself uses the first GPU listed.
  bool needs_assignment(int local_rank_count, std::string_view rank_visible_gpus) const {
    return local_rank_count > 1 &&
           (uses_any_gpu ? rank_visible_gpus == visible_gpus.view() : device_count > 1);
  }
};

/// Returns the current "CUDA_VISIBLE_DEVICES=...", or "". A script inside the job may change it.
inline std::string get_visible_gpus() {
  const char* value = std::getenv("CUDA_VISIBLE_DEVICES");
  return value != nullptr ? std::string{"CUDA_VISIBLE_DEVICES="} + value : "";
}

}  // namespace offramp
