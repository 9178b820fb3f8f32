#include "device/host_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <strings.h>

#include <algorithm>
#include <filesystem>

#include "base/shared_library.hpp"
#include "base/units.hpp"

namespace offramp {
namespace {

/// The measured frequency would differ between runs, and between nodes.
constexpr double nominal_hertz = 3e9;

/// The reference BLAS takes 0.4 to 0.9 MiB. An optimized one has kernels that take several.
constexpr std::uint64_t max_reference_bytes = 1536 * KiB;

HardwareRates make_rates(int thread_count, int fp64_flops_per_cycle) {
  const double fp64_flops = nominal_hertz * fp64_flops_per_cycle;
  return {.thread_count = thread_count, .fp32_flops = 2 * fp64_flops, .fp64_flops = fp64_flops};
}

/// OpenBLAS falls back to old kernels on a CPU that is newer than it is. Returns 0 for a
/// `core_name` that uses the CPU's widest vectors.
int get_flops_per_cycle(const char* core_name) {
  constexpr auto cores = std::to_array<std::pair<const char*, int>>({{"haswell", 16},
                                                                     {"zen", 16},
                                                                     {"excavator", 8},
                                                                     {"steamroller", 8},
                                                                     {"piledriver", 8},
                                                                     {"bulldozer", 8},
                                                                     {"sandybridge", 8},
                                                                     {"barcelona", 4},
                                                                     {"nehalem", 4},
                                                                     {"dunnington", 4},
                                                                     {"penryn", 4},
                                                                     {"core2", 4},
                                                                     {"atom", 4},
                                                                     {"prescott", 4},
                                                                     {"katmai", 4}});
  for (const auto& [name, flops] : cores) {
    if (::strcasecmp(name, core_name) == 0) return flops;
  }
  return 0;
}

}  // namespace

HardwareRates get_cpu_rates(int thread_count) {
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512f")) return make_rates(thread_count, 32);
  if (__builtin_cpu_supports("fma")) return make_rates(thread_count, 16);
  return make_rates(thread_count, __builtin_cpu_supports("avx") ? 8 : 4);
}

HostLibrary::HostLibrary(const std::string& path) : blas_path_{path} {
  void* library = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return;
  // dlsym also searches the library's dependencies.
  const auto has_symbol = [&](const char* name) { return ::dlsym(library, name) != nullptr; };
  const auto find_openblas_symbol = [&](std::string_view name) {
    void* symbol = nullptr;
    for (const char* pattern :
         {"openblas_{}", "openblas_{}64_", "scipy_openblas_{}", "scipy_openblas_{}64_"}) {
      if (symbol == nullptr)
        symbol = ::dlsym(library, fmt::format(fmt::runtime(pattern), name).c_str());
    }
    return symbol;
  };
  void* thread_query = ::dlsym(library, "MKL_Get_Max_Threads");
  if (thread_query != nullptr) {
    kind_ = Kind::mkl;
  } else {
    thread_query = find_openblas_symbol("get_num_threads");
    get_core_name_ = reinterpret_cast<const char* (*)()>(find_openblas_symbol("get_corename"));
  }
  get_thread_count_ = reinterpret_cast<int (*)()>(thread_query);
  // get_parallel returns a constant, so it is safe to call before the library's constructors.
  if (void* get_parallel = find_openblas_symbol("get_parallel"))
    is_serial_ = reinterpret_cast<int (*)()>(get_parallel)() == 0;

  // Offramp does not hook ddot, so it resolves to the real BLAS.
  void* blas_symbol = thread_query;
  for (const char* name : {"ddot_", "ddot_64_"}) {
    if (blas_symbol == nullptr) blas_symbol = ::dlsym(library, name);
  }
  std::error_code error;
  if (blas_symbol != nullptr)
    blas_path_ = std::filesystem::weakly_canonical(find_containing_file(blas_symbol), error);
  // These libraries may be small wrappers, or only load their kernels later.
  constexpr std::array optimized_markers{"bli_info_get_version_str", "ATL_buildinfo",
                                         "flexiblas_get_version", "lbt_get_config"};
  if (blas_symbol != nullptr && thread_query == nullptr &&
      std::filesystem::file_size(blas_path_, error) < max_reference_bytes &&
      std::ranges::none_of(optimized_markers, has_symbol)) {
    kind_ = Kind::reference;
  }
  ::dlclose(library);
  ::dlerror();  // the program must not see the failed lookups
}

int HostLibrary::get_thread_limit() const {
  return is_serial_ || get_thread_count_ == nullptr ? 0 : get_thread_count_();
}

HardwareRates HostLibrary::get_rates(int max_thread_count) const {
  const int thread_count = get_thread_count_ != nullptr
                               ? std::clamp(get_thread_count_(), 1, max_thread_count)
                               : max_thread_count;
  const int flops_per_cycle = is_openblas() ? get_flops_per_cycle(get_core_name_()) : 0;
  HardwareRates rates =
      flops_per_cycle > 0 ? make_rates(thread_count, flops_per_cycle) : get_cpu_rates(thread_count);
  if (kind_ == Kind::reference) {  // scalar code, on one thread
    rates = make_rates(1, 2);
    rates.fp32_flops = rates.fp64_flops;
  }
  rates.library_index = static_cast<std::uint8_t>(kind_);
  return rates;
}

}  // namespace offramp
