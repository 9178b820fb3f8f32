// The routines of cuSOLVER's generic API, which take a data type and a host workspace.
#include <algorithm>
#include <limits>

#include "base/units.hpp"
#include "device/cuda/cusolver.hpp"
#include "device/cuda/cusolver_arguments.hpp"

namespace offramp::cuda {

// Unlike sytrf, it has pivots of 64 bits. They go to the start of the workspace.
std::uint64_t Cusolver::solve_indefinite(const LapackCall& call, bool should_run) {
  const cudaDataType type = get_data_type(call.routine.precision);
  const std::uint64_t pivot_bytes = call.n * sizeof(std::int64_t);
  const std::uint64_t offset = round_up<std::uint64_t>(pivot_bytes, 256);
  const Location work = call[Argument::work].start;
  // A query has no arrays, but null pivots would select the variant without pivoting.
  const auto* pivots = reinterpret_cast<const std::int64_t*>(should_run ? work.get_address() : 256);
  const auto call_with_matrices = [&](auto* function, auto... rest) {
    return function(handle_.get(), get_fill_mode(call), call.n, call.nrhs, type,
                    get_array_pointer(call, Argument::a), call[Argument::a].leading_dimension,
                    pivots, type, get_array_pointer(call, Argument::b),
                    call[Argument::b].leading_dimension, rest...);
  };
  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
  check(call_with_matrices(library_.cusolverDnXsytrs_bufferSize, &device_bytes, &host_bytes),
        "query the workspace of sytrs");
  if (!should_run) return offset + device_bytes;

  require_workspace(call, offset + device_bytes);
  // The driver may return before the pivots arrive, and does not order this copy with `stream_`.
  driver_.check(driver_.cuMemcpyHtoD(work.get_address(), read_pivots(call).data(), pivot_bytes),
                "write pivots");
  driver_.check(driver_.cuStreamSynchronize(CU_STREAM_LEGACY), "write pivots");
  check(call_with_matrices(library_.cusolverDnXsytrs, work.offset_by(offset).get_pointer(),
                           device_bytes, reserve_host_workspace(host_bytes), host_bytes,
                           get_array_pointer<int>(call, Argument::info)),
        "run sytrs");
  return offset + device_bytes;
}

// It returns the real and the imaginary parts in one array, at the start of the workspace.
std::uint64_t Cusolver::run_geev(const LapackCall& call, bool should_run) {
#if CUSOLVER_VERSION >= 11701
  const cudaDataType type = get_data_type(call.routine.precision);
  const std::uint64_t value_bytes = call.n * get_element_bytes(call.routine.precision);
  const std::uint64_t offset = round_up<std::uint64_t>(2 * value_bytes, 256);
  const Location work = call[Argument::work].start;
  const auto call_with_matrices = [&](auto* function, auto... rest) {
    return function(handle_.get(), parameters_.get(), CUSOLVER_EIG_MODE_NOVECTOR,
                    get_eigen_mode(call), call.n, type, get_array_pointer(call, Argument::a),
                    call[Argument::a].leading_dimension, type, work.get_pointer(), type, nullptr, 1,
                    type, get_array_pointer(call, Argument::z), call[Argument::z].leading_dimension,
                    type, rest...);
  };
  // Loaded here, because releases before CUDA 12.6.2 lack only these.
  const SharedLibrary& library = library_.library;
  const OFFRAMP_LOADED(cusolverDnXgeev_bufferSize);
  const OFFRAMP_LOADED(cusolverDnXgeev);
  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
  check(call_with_matrices(cusolverDnXgeev_bufferSize, &device_bytes, &host_bytes),
        "query the workspace of geev");
  if (!should_run) return offset + device_bytes;

  require_workspace(call, offset + device_bytes);
  check(call_with_matrices(cusolverDnXgeev, work.offset_by(offset).get_pointer(), device_bytes,
                           reserve_host_workspace(host_bytes), host_bytes,
                           get_array_pointer<int>(call, Argument::info)),
        "run geev");
  for (Location source = work; const Argument array : {Argument::w, Argument::wi}) {
    if (!call.has(array)) continue;
    driver_.check(driver_.cuMemcpyDtoDAsync(call[array].start.get_address(), source.get_address(),
                                            value_bytes, stream_),
                  "copy eigenvalues");
    source = source.offset_by(value_bytes);
  }
  return offset + device_bytes;
#else
  fail(ErrorCode::bad_argument, "geev requires a build with the headers of CUDA 12.6.2 or newer");
#endif
}

std::uint64_t Cusolver::invert_triangle(const LapackCall& call, bool should_run) {
  const auto diag = call.diag == 'U' ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
  const cudaDataType type = get_data_type(call.routine.precision);
  void* a = get_array_pointer(call, Argument::a);
  const std::int64_t lda = call[Argument::a].leading_dimension;
  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
  check(library_.cusolverDnXtrtri_bufferSize(handle_.get(), get_fill_mode(call), diag, call.n, type,
                                             a, lda, &device_bytes, &host_bytes),
        "query the workspace of trtri");
  int version = 0;
  library_.cusolverGetVersion(&version);
  if (version < 11601) {  // up to CUDA 12.4.0 those sizes count elements
    device_bytes *= get_element_bytes(call.routine.precision);
    host_bytes *= get_element_bytes(call.routine.precision);
  }
  if (!should_run) return device_bytes;
  require_workspace(call, device_bytes);
  check(library_.cusolverDnXtrtri(handle_.get(), get_fill_mode(call), diag, call.n, type, a, lda,
                                  get_array_pointer(call, Argument::work), device_bytes,
                                  reserve_host_workspace(host_bytes), host_bytes,
                                  get_array_pointer<int>(call, Argument::info)),
        "run trtri");
  return device_bytes;
}

// cuSOLVER's fast SVD returns V and not its adjoint. It is given only tall matrices: a wide one
// is passed as its adjoint, which swaps U and V.
std::uint64_t Cusolver::run_polar_svd(const LapackCall& call, bool should_run) {
  const Precision precision = call.routine.precision;
  const bool is_wide = call.m < call.n;
  const auto [columns, rows] = std::minmax(call.m, call.n);
  const Shape v_shape{call.n, get_array_access(call, Argument::vt).written.rows};
  const auto get_aligned_bytes = [&](std::int64_t elements) {
    return round_up<std::uint64_t>(elements * get_element_bytes(precision), 256);
  };
  const std::uint64_t adjoint_offset = get_aligned_bytes(v_shape.rows * v_shape.columns);
  const std::uint64_t transposed_bytes =
      adjoint_offset + (is_wide ? get_aligned_bytes(rows * columns) : 0);
  const Location work = call[Argument::work].start;

  const Matrix v{work, call.n};
  const Matrix a = is_wide ? Matrix{work.offset_by(adjoint_offset), rows} : call[Argument::a];
  const Matrix left = is_wide ? v : call[Argument::z];
  const Matrix right = is_wide ? call[Argument::z] : v;
  const cudaDataType type = get_data_type(precision);
  const auto call_with_matrices = [&, rows = rows, columns = columns](auto* function,
                                                                      auto... rest) {
    return function(handle_.get(), parameters_.get(), CUSOLVER_EIG_MODE_VECTOR,
                    call.jobz == 'S' ? 1 : 0, rows, columns, type, a.start.get_pointer(),
                    a.leading_dimension, get_data_type(get_real_precision(precision)),
                    get_array_pointer(call, Argument::w), type, left.start.get_pointer(),
                    left.leading_dimension, type, right.start.get_pointer(),
                    right.leading_dimension, type, rest...);
  };
  std::size_t device_bytes = 0;
  std::size_t host_bytes = 0;
  check(call_with_matrices(library_.cusolverDnXgesvdp_bufferSize, &device_bytes, &host_bytes),
        "query the workspace of gesvdp");
  if (!should_run) return transposed_bytes + device_bytes;

  require_workspace(call, transposed_bytes + device_bytes);
  if (is_wide) cublas_->enqueue_adjoint(precision, call[Argument::a], {call.m, call.n}, a);
  auto* perturbation = static_cast<double*>(reserve_host_workspace(256 + host_bytes));
  check(
      call_with_matrices(library_.cusolverDnXgesvdp, work.offset_by(transposed_bytes).get_pointer(),
                         device_bytes, host_workspace_.data() + 256, host_bytes,
                         get_array_pointer<int>(call, Argument::info), perturbation),
      "run gesvdp");
  check_perturbation(call, *perturbation);
  cublas_->enqueue_adjoint(precision, v, v_shape, call[Argument::vt]);
  return transposed_bytes + device_bytes;
}

// gesvdp shifts a nearly singular matrix, and its values by as much. LAPACK allows an error of a
// modest function of the size, times epsilon and the largest value. Beyond that, this sets `info`.
void Cusolver::check_perturbation(const LapackCall& call, const double& perturbation) const {
  driver_.check(driver_.cuStreamSynchronize(stream_), "synchronize the stream");
  if (perturbation == 0) return;
  const bool is_fp64 = is_double(call.routine.precision);
  const auto read_rounding_unit = [&]<class Real>(Real value) -> double {
    driver_.check(driver_.cuMemcpyDtoH(&value, call[Argument::w].start.get_address(), sizeof value),
                  "read a singular value");
    return value * std::numeric_limits<Real>::epsilon();
  };
  const double unit = is_fp64 ? read_rounding_unit(0.0) : read_rounding_unit(0.0F);
  if (std::abs(perturbation) <= static_cast<double>(std::max(call.m, call.n)) * unit) return;
  driver_.check(driver_.cuMemsetD32Async(call[Argument::info].start.get_address(), 1, 1, stream_),
                "set info");
}

void* Cusolver::reserve_host_workspace(std::size_t bytes) {
  // Enqueued work may still be using the workspace.
  driver_.check(driver_.cuStreamSynchronize(stream_), "synchronize the stream");
  host_workspace_.resize(std::max(bytes, host_workspace_.size()));
  return host_workspace_.data();
}

}  // namespace offramp::cuda
