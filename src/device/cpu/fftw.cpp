#include "device/cpu/fftw.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "base/cpu_allocation.hpp"
#include "base/error.hpp"
#include "base/shared_library.hpp"
#include "device/python_environments.hpp"

namespace offramp {
namespace {

std::vector<std::string> list_fftw_paths(const std::string& suffix) {
  std::vector<std::filesystem::path> directories{""};  // the loader's search path
  for (const PythonEnvironment& environment : list_python_environments())
    directories.push_back(environment.library_directory);
  std::vector<std::string> paths;
  for (const std::filesystem::path& directory : directories) {
    paths.push_back(directory / ("libfftw3" + suffix + "_threads.so.3"));
    paths.push_back(directory / ("libfftw3" + suffix + ".so.3"));
  }
  return paths;
}

}  // namespace

// Declared here and not by fftw3.h, so that Offramp builds without FFTW.
class Fftw::Library {
 public:
  explicit Library(const std::string& suffix)
      : prefix_{"fftw" + suffix + '_'}, library_{list_fftw_paths(suffix)} {
    has_threads_ = library_.find_symbol(prefix_ + "init_threads") != nullptr &&
                   get_function<int()>("init_threads")() != 0;
  }

  void run(const FftCommand& transform) {
    const std::string name = get_kind_name(transform.shape.kind);
    const Key key{transform.shape, transform.count};
    if (!plans_.contains(key)) {
      if (plans_.size() == max_plan_count) destroy_plans();
      plans_[key] = create_plan(transform);
    }
    get_function<void(void*, void*, void*)>("execute_" + name)(
        plans_[key], transform.input.get_pointer(), transform.output.get_pointer());
  }

 private:
  using Key = std::pair<FftShape, std::int64_t>;
  static constexpr std::size_t max_plan_count = 32;
  static constexpr std::int64_t points_per_thread = 1 << 15;
  // FFTW_ESTIMATE: touches no array and, unlike FFTW_MEASURE, is bitwise reproducible.
  static constexpr unsigned estimate_flag = 1U << 6;

  static std::string get_kind_name(FftKind kind) {
    if (kind == FftKind::real_to_complex) return "dft_r2c";
    return kind == FftKind::complex_to_real ? "dft_c2r" : "dft";
  }

  template <class Function>
  Function* get_function(const std::string& name) const {
    return library_.get_function<Function>(prefix_ + name);
  }

  void* create_plan(const FftCommand& transform) const {
    const FftShape& shape = transform.shape;
    std::array<Dimension, max_fft_rank> dimensions{};  // laid out like fftw_iodim64
    Dimension loop{transform.count, 1, 1};
    for (std::size_t i = shape.rank; i-- > 0;) {
      dimensions[i] = {shape.sizes[i], loop.input_stride, loop.output_stride};
      loop.input_stride *= shape.get_stored_size(i, true);
      loop.output_stride *= shape.get_stored_size(i, false);
    }
    if (has_threads_) {
      const std::int64_t useful_threads =
          1 + (transform.count * loop.input_stride / points_per_thread);
      get_function<void(int)>("plan_with_nthreads")(
          std::min<std::int64_t>(thread_count_, useful_threads));
    }
    // The real planners have no sign parameter, so their flags come one argument earlier.
    const int sign = shape.kind == FftKind::forward ? -1 : 1;
    using Planner = void*(int, Dimension*, int, Dimension*, void*, void*, int, unsigned);
    void* plan = get_function<Planner>("plan_guru64_" + get_kind_name(shape.kind))(
        static_cast<int>(shape.rank), dimensions.data(), 1, &loop, transform.input.get_pointer(),
        transform.output.get_pointer(), shape.is_real() ? static_cast<int>(estimate_flag) : sign,
        estimate_flag);
    if (plan == nullptr)
      fail(ErrorCode::bad_argument, "FFTW cannot plan an FFT with sizes[0]={}, rank={}, count={}",
           shape.sizes[0], shape.rank, transform.count);
    return plan;
  }

  void destroy_plans() {
    for (const auto& [key, plan] : std::exchange(plans_, {})) {
      get_function<void(void*)>("destroy_plan")(plan);
    }
  }

  std::string prefix_;
  SharedLibrary library_;
  bool has_threads_ = false;
  int thread_count_ = CpuAllocation::get_for_this_process().thread_count;
  std::map<Key, void*> plans_;
};

Fftw::Library* Fftw::find_library(const FftShape& shape) {
  const auto [entry, is_new] = libraries_.try_emplace(shape.is_double);
  try {
    if (is_new) entry->second = std::make_shared<Library>(shape.is_double ? "" : "f");
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): FFTs then run on the host
  }
  return entry->second.get();
}

bool Fftw::is_available(const FftShape& shape) {
  const std::lock_guard lock{mutex_};
  return find_library(shape) != nullptr;
}

void Fftw::run(const FftCommand& transform) {
  const std::lock_guard lock{mutex_};
  Library* library = find_library(transform.shape);
  if (library == nullptr) fail(ErrorCode::bad_argument, "FFTW is not installed");
  library->run(transform);
}

}  // namespace offramp
