// Describes a backend without loading its driver. Needs no libc.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "device/efficiency_table.hpp"

namespace offramp {

class Device;

enum class DeviceUsage : std::uint8_t {
  math,     ///< the device is `unavailable` without its BLAS
  kernels,  ///< the device runs user kernels, and loads its BLAS on demand
};

/// A device's fixed costs, excluding computation and transfers.
struct Latencies {
  double call_seconds = 0;     ///< for a minimal call on an idle device
  double start_seconds = 0;    ///< from server launch to the end of the first call
  double compile_seconds = 0;  ///< added to the first call if the backend compiles kernels
};

struct Backend {
  std::string_view name;
  /// Its devices run on the client's cores, and each serves one process.
  bool shares_host = false;
  /// Its devices are reached through `offramp serve`.
  bool is_remote = false;
  /// offramp-survey lists its devices, in libgomp's order. Ranks are distributed over them.
  bool is_surveyed = false;

  Latencies latencies;
  /// Replaces `HardwareRates::link_bytes` in an MPI job, where that could differ between nodes.
  double nominal_link_bytes = 0;
  /// One table for each library that its devices may use. `offramp calibrate --table` prints them.
  std::span<const EfficiencyTable> efficiencies;

  /// What `offramp doctor` advises if a device runs no LAPACK calls, or no FFTs.
  std::string_view lapack_advice = "install a BLAS that includes LAPACK";
  std::string_view fft_advice = "install FFTW (libfftw3-double3)";

  /// If it returns true, device 0 is the default device. May be null.
  bool (*is_present)() = nullptr;
  /// Returns a string that identifies the hardware of device `ordinal`. May be null.
  std::string (*describe_hardware)(int ordinal) = nullptr;
  /// Opens a device in this process. Backends declare it weak, so it is null in a binary that does
  /// not link the target offramp_backends.
  std::unique_ptr<Device> (*open_device)(int ordinal, DeviceUsage usage) = nullptr;
};

/// The registry. The first backend is the default where no other is present.
std::span<const Backend> get_backends();

}  // namespace offramp
