// A plain library client with no offload code: offramp-bench-client LIBRARY[:...].
// It persists between requests, so that two clients can be timed alternately.
#include <dlfcn.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <span>
#include <sstream>

#include "base/cpu_allocation.hpp"
#include "base/error.hpp"
#include "base/socket.hpp"
#include "base/text.hpp"
#include "base/thread_pool.hpp"
#include "base/units.hpp"
#include "calls/encode.hpp"
#include "calls/workspace.hpp"
#include "client/call_request.hpp"
#include "offload/calibration/sample_problem.hpp"

namespace offramp::bench {
namespace {

/// Offramp keeps no smaller operand on a device.
constexpr std::int64_t min_rewritten_bytes = 512 * KiB;

/// Memory from malloc that nothing has written, so that a timed call pays for its page faults.
class Allocation {
 public:
  explicit Allocation(std::uint64_t bytes) : memory_{std::malloc(bytes), std::free} {
    if (!memory_) fail(ErrorCode::out_of_memory, "cannot allocate {}", format_bytes(bytes));
  }

  Location get_start() const { return Location::from_pointer(memory_.get()); }

 private:
  std::unique_ptr<void, decltype(&std::free)> memory_;
};

/// An input, which is kept between requests.
class Storage {
 public:
  /// Returns `bytes` of small pseudorandom values, on which trmm and trsm can be repeated.
  Location get_filled(std::uint64_t bytes, bool use_doubles) {
    if (bytes > bytes_ || use_doubles != has_doubles_) {
      memory_.reset();
      memory_.emplace(bytes);
      bytes_ = bytes;
      has_doubles_ = use_doubles;
      use_doubles ? fill<double>() : fill<float>();
    }
    return memory_->get_start();
  }

  /// Negates the first `bytes`, so that a device's copy from an earlier call is of no use.
  void rewrite(std::uint64_t bytes) {
    const std::uint64_t sign_bits = has_doubles_ ? 1UL << 63 : (1UL << 63) | (1UL << 31);
    auto* words = reinterpret_cast<std::uint64_t*>(memory_->get_start().get_pointer());
    for (std::uint64_t& word : std::span{words, bytes / sizeof *words}) word ^= sign_bits;
  }

 private:
  template <class Real>
  void fill() {
    constexpr std::size_t chunk_size = 1 << 20;
    const std::span values{reinterpret_cast<Real*>(memory_->get_start().get_pointer()),
                           bytes_ / sizeof(Real)};
    ThreadPool{"fill", CpuAllocation::get_for_this_process().thread_count}.for_each(
        divide_up(values.size(), chunk_size), [&](std::size_t chunk_index) {
          auto state = static_cast<std::uint32_t>(chunk_index);
          for (Real& value :
               values.subspan(chunk_index * chunk_size,
                              std::min(chunk_size, values.size() - (chunk_index * chunk_size)))) {
            state = (state * 1664525) + 1013904223;
            value = static_cast<Real>(static_cast<std::int32_t>(state) * 0x1p-45);
          }
        });
  }

  std::optional<Allocation> memory_;
  std::uint64_t bytes_ = 0;
  bool has_doubles_ = false;
};

// Uses the real prototypes: `invoke` would dominate a call of a few nanoseconds.
void repeat_dgemm(void* function, const CallRequest& request) {
  using Fortran = void(const char*, const char*, const int*, const int*, const int*, const double*,
                       const void*, const int*, const void*, const int*, const double*, void*,
                       const int*, std::size_t, std::size_t);
  using Cblas = void(int, int, int, int, int, int, double, const void*, int, const void*, int,
                     double, void*, int);
  const auto n = static_cast<int>(request.blas.n);
  const void* a = request.blas.a.start.get_pointer();
  const void* b = request.blas.b.start.get_pointer();
  void* c = request.blas.c.start.get_pointer();
  const auto no_transpose = static_cast<int>(get_cblas_codes(Parameter::trans_a).first_code);
  for (std::int64_t iteration = 0; iteration < request.repeat_count; ++iteration) {
    if (request.convention == Convention::cblas) {
      reinterpret_cast<Cblas*>(function)(cblas_column_major, no_transpose, no_transpose, n, n, n, 1,
                                         a, n, b, n, 0, c, n);
    } else {
      reinterpret_cast<Fortran*>(function)("N", "N", &n, &n, &n, &one.real, a, &n, b, &n,
                                           &zero.real, c, &n, 1, 1);
    }
  }
}

// Uses the default search order, in which a preloaded baseline library comes first.
template <class Function = void>
Function* find_symbol(const char* name) {
  void* function = ::dlsym(RTLD_DEFAULT, name);
  if (function == nullptr) throw Error{ErrorCode::unavailable, ::dlerror()};
  return reinterpret_cast<Function*>(function);
}

class Fft {
 public:
  /// Reuses the plan for an identical request, as applications do.
  double measure_call_seconds(const FftRequest& request, std::int64_t repeat_count) {
    if (std::exchange(planned_, request) != request) {
      if (plan_ != nullptr) find_symbol<void(void*)>("fftw_destroy_plan")(plan_);
      const std::vector<int> sizes(request.rank, request.n);
      const std::uint64_t bytes = 16 * std::llround(std::pow(request.n, request.rank));
      input_ = storage_.get_filled(request.in_place ? bytes : 2 * bytes, true).get_pointer();
      output_ = request.in_place ? input_ : input_ + bytes;
      std::memset(input_, 0, bytes);  // in place, any other values would grow with every call
      constexpr unsigned estimate = 1U << 6;
      plan_ = find_symbol<void*(int, const int*, void*, void*, int, unsigned)>("fftw_plan_dft")(
          request.rank, sizes.data(), input_, output_, -1, estimate);
    }
    const auto execute = find_symbol<void(void*, void*, void*)>("fftw_execute_dft");
    const Stopwatch stopwatch;
    for (std::int64_t iteration = 0; iteration < repeat_count; ++iteration)
      execute(plan_, input_, output_);
    return stopwatch.get_seconds() / static_cast<double>(repeat_count);
  }

 private:
  Storage storage_;
  FftRequest planned_{};
  void* plan_ = nullptr;
  std::byte* input_ = nullptr;
  std::byte* output_ = nullptr;
};

double measure_call_seconds(const LapackCall& sizes, std::int64_t repeat_count) {
  MathLibrary library{Convention::fortran};
  library.add_routine(sizes.routine,
                      find_symbol(SymbolName{sizes.routine, default_mangling}.c_str()));
  SampleProblem sample{sizes, nullptr};
  double seconds = 0;
  for (std::int64_t iteration = 0; iteration < repeat_count; ++iteration) {
    static std::uint64_t call_count = 0;
    LapackCall call = sample.reset_inputs(++call_count);
    std::vector<Allocation> outputs;
    for (const Argument array : data_arrays) {
      const ArrayAccess access = get_array_access(call, array);
      if (!access.read.empty()) continue;
      // One extra column, because some kernels read slightly past the end.
      const std::int64_t element_count =
          call[array].leading_dimension * (access.get_extent().columns + 1);
      call[array].start = outputs.emplace_back(element_count * access.element_bytes).get_start();
    }
    const Workspace workspace{library, call};
    workspace.assign_to(call, outputs.emplace_back(workspace.get_bytes()).get_start());
    seconds += measure_seconds([&] { library.run(call); });
  }
  return seconds / static_cast<double>(repeat_count);
}

double measure_call_seconds(CallRequest request,
                            std::array<Storage, all_operands.size()>& storage) {
  BlasCall& call = request.blas;
  const auto count_bytes = [&](Operand operand) {
    const Shape shape = get_shape(call, operand);
    return shape.rows * shape.columns * call.get_element_bytes();
  };
  const bool is_tiny_dgemm = call.routine == Routine{Family::gemm, Precision::d} &&
                             call.m == call.n && call.k == call.n && call.n <= 8;
  const bool allocates_output = !is_tiny_dgemm && !reads_output(call);
  for (const Operand operand : all_operands) {
    if (count_bytes(operand) == 0) continue;
    Matrix& matrix = call.get_matrix(operand);
    matrix.leading_dimension = get_shape(call, operand).rows;
    if (operand == Operand::c && allocates_output) continue;
    matrix.start = storage[static_cast<std::size_t>(operand)].get_filled(
        count_bytes(operand), is_double(call.routine.precision));
  }
  const SymbolMangling mangling =
      request.convention == Convention::cblas ? SymbolMangling{"cblas_", ""} : default_mangling;
  void* function = find_symbol(SymbolName{call.routine, mangling}.c_str());
  double seconds = 0;
  if (is_tiny_dgemm) {
    seconds = measure_seconds([&] { repeat_dgemm(function, request); });
  } else {
    for (std::int64_t iteration = 0; iteration < request.repeat_count; ++iteration) {
      for (const Operand operand : {Operand::a, Operand::b}) {
        if (!request.keeps_inputs && count_bytes(operand) >= min_rewritten_bytes)
          storage[static_cast<std::size_t>(operand)].rewrite(count_bytes(operand));
      }
      std::optional<Allocation> output;
      if (allocates_output) call.c.start = output.emplace(count_bytes(Operand::c)).get_start();
      seconds += measure_seconds([&] { invoke(function, request.convention, call); });
    }
  }
  return seconds / static_cast<double>(request.repeat_count);
}

}  // namespace
}  // namespace offramp::bench

int main(int argc, char** argv) try {
  using namespace offramp;
  if (argc != 2)
    fail(ErrorCode::bad_argument, "expected 1 argument, got {}: run 'offramp bench' instead",
         argc - 1);
  std::istringstream libraries{argv[1]};
  for (std::string library; std::getline(libraries, library, ':');) {
    if (::dlopen(library.c_str(), RTLD_NOW | RTLD_GLOBAL) == nullptr)
      throw Error{ErrorCode::unavailable, ::dlerror()};
  }
  const Socket socket{FileDescriptor{STDIN_FILENO}};
  std::array<bench::Storage, all_operands.size()> storage;
  bench::Fft fft;
  while (const auto received = socket.receive<bench::CallRequest>()) {
    const bench::CallRequest& request = received->message;
    if (request.fft) {
      socket.send(fft.measure_call_seconds(*request.fft, request.repeat_count));
    } else {
      socket.send(request.lapack
                      ? bench::measure_call_seconds(*request.lapack, request.repeat_count)
                      : measure_call_seconds(request, storage));
    }
  }
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  offramp::log_message(error.what());
  return EXIT_FAILURE;
}
