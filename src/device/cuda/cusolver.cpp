#include "device/cuda/cusolver.hpp"

#include <algorithm>
#include <limits>
#include <type_traits>

#include "base/error.hpp"
#include "base/units.hpp"
#include "calls/symbol_mangling.hpp"
#include "device/cuda/cusolver_arguments.hpp"

namespace offramp::cuda {

Cusolver::Cusolver(const Driver& driver, const CusolverLibrary& library, const Cublas* cublas,
                   CUstream stream)
    : driver_{driver},
      library_{library},
      cublas_{cublas},
      stream_{stream},
      handle_{nullptr, library.cusolverDnDestroy},
      parameters_{nullptr, library.cusolverDnDestroyParams} {
  cusolverDnHandle_t handle = nullptr;
  const cusolverStatus_t status = library.cusolverDnCreate(&handle);
  if (status != CUSOLVER_STATUS_SUCCESS) driver.throw_handle_error("cuSOLVER", status);
  handle_.reset(handle);
  cusolverDnParams_t parameters = nullptr;
  check(library.cusolverDnCreateParams(&parameters), "start");
  parameters_.reset(parameters);
  if (stream != nullptr) check(library.cusolverDnSetStream(handle, stream), "use a stream");
}

bool Cusolver::supports(const LapackCall& call) {
  using enum Family;
  // These functions of cuSOLVER count elements and workspace in 32 bits.
  const auto is_too_large = [&](Argument array) {
    return call[array].leading_dimension * get_array_access(call, array).get_extent().columns >
           std::numeric_limits<int>::max();
  };
  if (std::ranges::any_of(matrix_arrays, is_too_large)) return false;
  switch (call.get_family()) {
    case gesdd:
      return call.allows_any_algorithm && (call.jobz == 'S' || call.jobz == 'A');
    case gesvd:
      return call.m >= call.n && call.jobu != 'O' && call.jobvt != 'O';
    case geev:  // Its documentation does not promise to balance.
      return call.allows_any_algorithm && call.jobvt == 'N';
    case gebrd:  // At order 1, these three have empty arrays, and so null pointers.
      return call.m >= call.n && call.n > 1;
    case sytrd:
      return call.n > 1;
    case ormtr:
      return get_q_order(call) > 1;
    default:
      return true;
  }
}

std::optional<std::uint64_t> Cusolver::query_workspace_bytes(const LapackCall& call) try {
  // cuSOLVER has no pedantic mode for the cuBLAS handle inside it.
  if (const auto name = find_math_mode_override(call.routine.precision)) {
    fail(ErrorCode::unsupported, "{} would lower the accuracy of {}; unset it", *name,
         SymbolName{call.routine}.view());
  }
  LapackCall query = call;
  for (Matrix& array : query.arrays) array.start = {};
  if (may_overflow_workspace(query)) return std::nullopt;
  return dispatch_call(query, false);
} catch (const Error& error) {
  if (error.get_code() == ErrorCode::bad_argument) return std::nullopt;
  throw;
}

// The legacy functions count their workspace in an int, which can wrap to a positive value. It
// grows at most quadratically, so the same call at half the size bounds it.
bool Cusolver::may_overflow_workspace(const LapackCall& call) {
  if (find_binding(call) != &Cusolver::run_legacy_routine ||
      std::max(call.get_row_count(), call.n) <= 4096)
    return false;
  LapackCall half = call;
  for (std::int64_t* size : {&half.m, &half.n, &half.k, &half.nrhs})
    *size = divide_up<std::int64_t>(*size, 2);
  const std::uint64_t max_bytes =
      std::numeric_limits<int>::max() * get_element_bytes(call.routine.precision);
  return may_overflow_workspace(half) || 4 * dispatch_call(half, false) > max_bytes;
}

void Cusolver::enqueue(const LapackCall& call) {
  if (!supports(call)) {
    fail(ErrorCode::bad_argument, "cuSOLVER does not support the sizes or options of {}",
         describe_call(call));
  }
  if (call.get_family() == Family::getrs) read_pivots(call);
  dispatch_call(call, true);
}

Cusolver::Binding Cusolver::find_binding(const LapackCall& call) {
  switch (call.get_family()) {
    case Family::trtri:
      return &Cusolver::invert_triangle;
    case Family::sytrs:
      return &Cusolver::solve_indefinite;
    case Family::gesdd:
      return &Cusolver::run_polar_svd;
    case Family::geev:
      return &Cusolver::run_geev;
    default:
      return &Cusolver::run_legacy_routine;
  }
}

std::uint64_t Cusolver::run_legacy_routine(const LapackCall& call, bool should_run) {
  const Precision precision = call.routine.precision;
  const std::string name = fmt::format("cusolverDn{}{}", get_precision_letter(precision),
                                       call.routine.get_family_name());
  const auto m = static_cast<int>(call.m);
  const auto n = static_cast<int>(call.n);
  const auto k = static_cast<int>(call.k);
  const auto nrhs = static_cast<int>(call.nrhs);
  const auto get_leading_dimension = [&](Argument array) {
    return static_cast<int>(call[array].leading_dimension);
  };
  const int lda = get_leading_dimension(Argument::a);
  const int ldb = get_leading_dimension(Argument::b);
  auto* a = get_array_pointer(call, Argument::a);
  auto* b = get_array_pointer(call, Argument::b);
  auto* tau = get_array_pointer(call, Argument::tau);
  auto* work = get_array_pointer(call, Argument::work);
  auto* w = get_array_pointer<double>(call, Argument::w);
  auto* e = get_array_pointer<double>(call, Argument::e);
  int* ipiv = get_array_pointer<int>(call, Argument::ipiv);
  const auto uplo = get_fill_mode(call);
  const auto trans = to_cublas_transpose(static_cast<Transpose>(call.trans), precision);
  const auto side = call.side == 'L' ? CUBLAS_SIDE_LEFT : CUBLAS_SIDE_RIGHT;
  const auto jobz = get_eigen_mode(call);
  const auto itype = static_cast<cusolverEigType_t>(call.itype);

  // The first argument of these two only names the prototype, which the compiler then checks.
  int lwork = 0;
  const auto query_size = [&]<class Prototype>(std::type_identity<Prototype>, auto... arguments) {
    check(call_as<Prototype>(library_.library.get_function<void>(name + "_bufferSize"),
                             handle_.get(), arguments..., &lwork),
          "query the workspace of " + name);
    if (lwork < 0) fail(ErrorCode::bad_argument, "the workspace of {} overflows", name);
  };
  const auto launch = [&]<class Prototype>(std::type_identity<Prototype>, auto... arguments) {
    const auto bytes = static_cast<std::uint64_t>(lwork * get_element_bytes(precision));
    if (!should_run) return bytes;
    require_workspace(call, bytes);
    check(call_as<Prototype>(library_.library.get_function<void>(name), handle_.get(), arguments...,
                             get_array_pointer<int>(call, Argument::info)),
          "run " + name);
    return bytes;
  };

#define PROTOTYPE(function) std::type_identity<decltype(cusolverDnZ##function)>()
  switch (call.get_family()) {
    case Family::getrf:
      query_size(PROTOTYPE(getrf_bufferSize), m, n, a, lda);
      return launch(PROTOTYPE(getrf), m, n, a, lda, work, ipiv);
    case Family::getrs:
      return launch(PROTOTYPE(getrs), trans, n, nrhs, a, lda, ipiv, b, ldb);
    case Family::potrf:
    case Family::potri:
      query_size(PROTOTYPE(potrf_bufferSize), uplo, n, a, lda);
      return launch(PROTOTYPE(potrf), uplo, n, a, lda, work, lwork);
    case Family::potrs:
      return launch(PROTOTYPE(potrs), uplo, n, nrhs, a, lda, b, ldb);
    case Family::sytrf:
      query_size(PROTOTYPE(sytrf_bufferSize), n, a, lda);
      return launch(PROTOTYPE(sytrf), uplo, n, a, lda, ipiv, work, lwork);
    case Family::geqrf:
      query_size(PROTOTYPE(geqrf_bufferSize), m, n, a, lda);
      return launch(PROTOTYPE(geqrf), m, n, a, lda, tau, work, lwork);
    case Family::orgqr:
      query_size(PROTOTYPE(ungqr_bufferSize), m, n, k, a, lda, tau);
      return launch(PROTOTYPE(ungqr), m, n, k, a, lda, tau, work, lwork);
    case Family::ormqr:
      query_size(PROTOTYPE(unmqr_bufferSize), side, trans, m, n, k, a, lda, tau, b, ldb);
      return launch(PROTOTYPE(unmqr), side, trans, m, n, k, a, lda, tau, b, ldb, work, lwork);
    case Family::ormtr:
      query_size(PROTOTYPE(unmtr_bufferSize), side, uplo, trans, m, n, a, lda, tau, b, ldb);
      return launch(PROTOTYPE(unmtr), side, uplo, trans, m, n, a, lda, tau, b, ldb, work, lwork);
    case Family::sytrd:
      query_size(PROTOTYPE(hetrd_bufferSize), uplo, n, a, lda, w, e, tau);
      return launch(PROTOTYPE(hetrd), uplo, n, a, lda, w, e, tau, work, lwork);
    case Family::gebrd:
      query_size(PROTOTYPE(gebrd_bufferSize), m, n);
      return launch(PROTOTYPE(gebrd), m, n, a, lda, w, e, tau,
                    get_array_pointer(call, Argument::taup), work, lwork);
    case Family::syevd:
      query_size(PROTOTYPE(heevd_bufferSize), jobz, uplo, n, a, lda, w);
      return launch(PROTOTYPE(heevd), jobz, uplo, n, a, lda, w, work, lwork);
    case Family::sygvd:
      query_size(PROTOTYPE(hegvd_bufferSize), itype, jobz, uplo, n, a, lda, b, ldb, w);
      return launch(PROTOTYPE(hegvd), itype, jobz, uplo, n, a, lda, b, ldb, w, work, lwork);
    case Family::gesvd:  // Its rwork may be null, and only explains a failure to converge.
      query_size(PROTOTYPE(gesvd_bufferSize), m, n);
      return launch(PROTOTYPE(gesvd), call.jobu, call.jobvt, m, n, a, lda, w,
                    get_array_pointer(call, Argument::z),
                    std::max(get_leading_dimension(Argument::z), m),
                    get_array_pointer(call, Argument::vt),
                    std::max(get_leading_dimension(Argument::vt), n), work, lwork, nullptr);
    default:
      fail(ErrorCode::bad_argument, "cuSOLVER has no binding for {}",
           SymbolName{call.routine}.view());
  }
#undef PROTOTYPE
}

// cuSOLVER uses pivots as unchecked indices, so an invalid one could access other clients' buffers.
std::vector<std::int64_t> Cusolver::read_pivots(const LapackCall& call) const {
  std::vector<int> pivots(call.n);
  driver_.check(driver_.cuStreamSynchronize(stream_), "synchronize the stream");
  driver_.check(driver_.cuMemcpyDtoH(pivots.data(), call[Argument::ipiv].start.get_address(),
                                     pivots.size() * sizeof(int)),
                "read pivots");
  std::vector<std::int64_t> wide_pivots{std::from_range, pivots};
  if (!are_valid_pivots(call, wide_pivots)) {
    fail(ErrorCode::bad_argument, "{}: ipiv has an index outside [1, {}]",
         SymbolName{call.routine}.view(), call.n);
  }
  return wide_pivots;
}

}  // namespace offramp::cuda
