// Names in GCC's code for OpenMP target and OpenACC regions, and the loader module's interface to
// the library that runs them. Needs no libc.
#pragma once

#include <link.h>

#include <atomic>
#include <cstdint>
#include <string_view>

namespace offramp::gcc {

inline constexpr std::string_view openmp_launch_symbol = "GOMP_target_ext";
inline constexpr std::string_view openacc_launch_symbol = "GOACC_parallel_keyed";

inline constexpr std::string_view function_table_section = ".gnu.offload_funcs";
inline constexpr std::string_view variable_table_section = ".gnu.offload_vars";
inline constexpr std::string_view indirect_function_table_section = ".gnu.offload_ind_funcs";

/// The compiler wrappers add these to code that must not run on a CPU worker.
inline constexpr std::string_view unified_memory_section = ".offramp.unified_memory";
inline constexpr std::string_view host_variant_section = ".offramp.host_variants";

/// Every GPU image (PTX) contains this string, followed by its architecture number.
inline constexpr std::string_view gpu_image_marker = ".target sm_";

/// Absent from a libgomp that was built without offloading.
inline constexpr std::string_view plugin_support_marker = "GOMP_OFFLOAD_version";

inline constexpr std::string_view amd_plugin = "libgomp-plugin-gcn.so.1";
inline constexpr std::string_view nvidia_plugin = "libgomp-plugin-nvptx.so.1";

/// Lists the CPU workers that run regions, such as "cpu:0,cpu:1".
inline constexpr std::string_view workers_variable = "OFFRAMP_REGION_DEVICES";

/// A call of one of libgomp's offloading entry points, which the loader module has intercepted.
struct BindRequest {
  const char* name;
  const link_map* libgomp;
  /// Returns libgomp's own definition of an intercepted function, or null.
  void* (*find_original)(const link_map* libgomp, const char* name);
  /// Tells the job's summary why regions run on the host.
  void (*report_obstacle)(const char* reason);
  const std::atomic<std::uint64_t>* load_count;  ///< changes whenever a library is loaded
  bool has_gpu;                                  ///< among the job's devices
};

/// The one function that libofframp-regions exports. Returns the entry point's replacement, or null
/// if this process's regions stay with libgomp.
using BindFunction = void*(const BindRequest& request);
inline constexpr const char* bind_function_name = "offramp_bind_entry_point";

}  // namespace offramp::gcc
