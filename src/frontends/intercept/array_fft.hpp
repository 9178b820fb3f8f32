// The interface between the loader module and the hooks of numpy.fft and scipy.fft. Needs no libc.
#pragma once

#include <cstdint>

#include "calls/fft_call.hpp"

namespace offramp {

struct ArrayFftRequest {
  std::uint64_t point_count;  ///< an estimate, if `call` is null
  const FftCall* call;        ///< null if `point_count` is below `get_min_point_count`
  void (*run_on_host)(ArrayFftRequest& request);
  bool is_timed = false;  ///< set before `run_on_host` is called
};

struct ArrayFftInterface {
  /// Counts the request, and either offloads it or calls its `run_on_host`.
  void (*route)(ArrayFftRequest& request);
  std::uint64_t (*get_min_point_count)();
};

/// The export of the Python hooks' library at `library_path`. The caller holds the GIL.
using InstallPythonHooks = void(const ArrayFftInterface& interface, const char* library_path);
inline constexpr const char* install_python_hooks_name = "offramp_install_python_hooks";

}  // namespace offramp
