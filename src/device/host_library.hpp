// Identifies a CPU math library that is loaded in this process, without timing it.
#pragma once

#include <string>

#include "device/device.hpp"

namespace offramp {

class HostLibrary {
 public:
  /// An unknown library counts as `optimized`, and is modeled as OpenBLAS.
  enum class Kind : std::uint8_t { optimized, mkl, reference };

  /// `path` must be loaded. This takes the dynamic loader's lock, and no other method does.
  explicit HostLibrary(const std::string& path);

  Kind get_kind() const { return kind_; }
  bool is_openblas() const { return get_core_name_ != nullptr; }

  /// Returns the file that implements the BLAS. A LAPACK or a wrapper may be linked to it.
  const std::string& get_blas_path() const { return blas_path_; }

  /// Returns the program's current setting, as made by threadpoolctl. Returns 0 if the library
  /// has no such query, or is a serial build.
  int get_thread_limit() const;

  /// Returns the rates for the library's kernels and thread count, capped at `max_thread_count`.
  HardwareRates get_rates(int max_thread_count) const;

 private:
  Kind kind_ = Kind::optimized;
  std::string blas_path_;
  int (*get_thread_count_)() = nullptr;
  const char* (*get_core_name_)() = nullptr;
  bool is_serial_ = false;
};

/// Returns the rates of an optimized library that uses this CPU's widest vectors.
HardwareRates get_cpu_rates(int thread_count);

}  // namespace offramp
