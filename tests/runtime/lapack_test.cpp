// Tests LAPACK calls on every device, and the input and result checks.
#include "offload/plan/lapack/lapack_plan.hpp"

#include <cmath>
#include <cstring>
#include <numeric>

#include "calls/encode.hpp"
#include "offload/calibration/sample_problem.hpp"
#include "offload/plan/lapack/arrays.hpp"
#include "offload/plan/lapack/blocked_plan.hpp"
#include "offload/plan/lapack/dense.hpp"
#include "offload/plan/lapack/verify.hpp"
#include "offload/plan/staged/staged_plan.hpp"
#include "runtime/fixture.hpp"

namespace offramp {
namespace {

const MathLibrary& get_host_library() {
  static const MathLibrary library{SharedLibrary{{"libopenblas.so.0"}}};
  return library;
}

LapackCall make_call_with_vectors(Routine routine, std::int64_t n) {
  LapackCall call{.routine = routine, .n = 1};
  if (call.has(Argument::jobz)) call.jobz = routine.family == Family::gesdd ? 'S' : 'V';
  if (call.has(Argument::jobu)) call.jobu = call.jobvt = 'S';
  return make_square_call(call, n);
}

/// Returns the maximum difference between two calls' `array`, by default over its written part.
double compute_max_difference(const LapackCall& left, const LapackCall& right, Argument array,
                              std::optional<Shape> part = {}) {
  const Shape written = part.value_or(get_array_access(left, array).written);
  ThreadPool thread_pool{"test", 1};
  return with_element_type(
      get_host_matrix(left, array, written).precision, [&]<class Element>(Element) {
        const DenseView<Element> first{thread_pool, left[array], written};
        const DenseView<Element> second{thread_pool, right[array], written};
        double max_difference = 0;
        for (std::int64_t j = 0; j < written.columns; ++j) {
          for (std::int64_t i = 0; i < written.rows; ++i) {
            const double difference = std::abs(first.at(i, j) - second.at(i, j));
            max_difference =
                std::max(max_difference, std::isnan(difference) ? HUGE_VAL : difference);
          }
        }
        return max_difference;
      });
}

ExecutionResult run_unblocked(DeviceFixture& fixture, const LapackCall& call, Method method) {
  return execute_plan(*build_lapack_plan(std::make_shared<LapackInput>(call), method),
                      std::array{DeviceShare{&fixture.device_context}}, {});
}

class Lapack : public OnEveryDevice {};

/// Vectors may differ in sign, and a nonsymmetric matrix's eigenvalues in order. They have passed
/// their own check. A reduction amplifies rounding errors, by up to about its order.
void expect_same_outputs(const LapackCall& call, const LapackCall& expected) {
  const double extra_factor = call.get_kind() == ProblemKind::reduction ? call.n : 1;
  for (const Argument array : data_arrays) {
    const bool is_vector_matrix =
        has_leading_dimension(array) && array != Argument::b && computes_vectors(call);
    const bool is_unordered = call.get_kind() == ProblemKind::nonsymmetric && array <= Argument::wi;
    Shape shape = get_array_access(call, array).written;
    if (array == Argument::found || array == Argument::rank || array == Argument::ipiv) {
      EXPECT_EQ(read_integers(call, array, shape.rows), read_integers(expected, array, shape.rows));
    }
    if (is_integer_array(array) || is_vector_matrix || is_unordered) continue;
    if (array == Argument::w && call.has(Argument::found))
      shape.rows = get_integer(expected, Argument::found, 0);
    if (array == Argument::b && call.get_family() == Family::gelsd) shape.rows = call.n;
    const double scale = array == Argument::abnrm ? std::sqrt(call.n) : 1;
    EXPECT_LT(
        compute_max_difference(call, expected, array, shape),
        10 * std::max(call.m, call.n) * get_epsilon(call.routine.precision) * extra_factor * scale)
        << "array " << static_cast<int>(array);
  }
}

/// Returns false if the device does not support the plan.
bool compare_with_host(
    DeviceFixture& fixture, const LapackCall& sizes,
    const std::function<std::unique_ptr<ExecutionPlan>(LapackCall)>& build_plan) {
  SCOPED_TRACE(fmt::format("{} {}{}{}{}{}{} itype={}", describe_call(sizes), sizes.jobz, sizes.jobu,
                           sizes.jobvt, sizes.range, sizes.uplo, sizes.trans, sizes.itype));
  SampleProblem on_host{sizes, &get_host_library()};
  SampleProblem on_device{sizes, &get_host_library()};
  const LapackCall& expected = on_host.reset_inputs();
  const LapackCall& call = on_device.reset_inputs();
  const std::uint64_t initial_kernel_count = fixture.counters->kernel_count;
  const ExecutionResult result = execute_plan(
      *build_plan(call), std::array{DeviceShare{&fixture.device_context}}, {&get_host_library()});
  if (result.skip_reason == SkipReason::unsupported) return false;
  EXPECT_TRUE(result.is_complete && fixture.counters->kernel_count > initial_kernel_count);
  get_host_library().run(expected);
  expect_same_outputs(call, expected);
  return true;
}

std::unique_ptr<ExecutionPlan> build_staged(const LapackCall& call) {
  return build_staged_plan(std::make_shared<LapackInput>(call));
}

TEST_P(Lapack, EveryRoutineMatchesHostWithEachSupportedMethod) {
  DeviceFixture fixture{GetParam()};
  const std::string_view backend = GetParam().get_backend().name;
  for (const Routine routine : lapack_routines) {
    LapackCall sizes = make_call_with_vectors(routine, 70);
    if (routine.family == Family::geqp3) sizes.m = 90;
    int plan_count = has_stages(sizes) && compare_with_host(fixture, sizes, build_staged) ? 1 : 0;
    for (const Method method : list_methods(sizes)) {
      plan_count += compare_with_host(fixture, sizes, [&](const LapackCall& call) {
        return build_lapack_plan(std::make_shared<LapackInput>(call), method);
      });
    }
    const bool is_hermitian_indefinite =
        routine.family >= Family::hesv && routine.family <= Family::hetrs;
    EXPECT_TRUE(plan_count > 0 || backend == "opencl" ||
                (backend == "cuda" && is_hermitian_indefinite))
        << SymbolName{routine}.view();
  }
}

TEST_P(Lapack, StagedDriversMatchHostForRandomShapesAndOptions) {
  if (GetParam().get_backend().name == "opencl") GTEST_SKIP();
  DeviceFixture fixture{GetParam()};
  std::mt19937 random{7};
  const auto pick = [&](std::string_view letters) { return letters[random() % letters.size()]; };
  int call_count = 0;
  for (const Routine routine : lapack_routines) {
    for (int round = 0; round < 8; ++round) {
      LapackCall sizes{.routine = routine, .uplo = pick("UL"), .rcond = -1};
      for (std::int64_t* size : {&sizes.m, &sizes.n}) *size = 2 + (random() % 60);
      if (sizes.has(Argument::nrhs)) sizes.nrhs = 1 + (random() % 4);
      if (sizes.has(Argument::itype)) sizes.itype = 1 + (random() % 3);
      if (sizes.has(Argument::jobz))
        sizes.jobz = pick(routine.family == Family::gesdd ? "ASON" : "NVV");
      if (sizes.has(Argument::jobu))
        std::tie(sizes.jobu, sizes.jobvt) = std::pair{pick("ASON"), pick("ASN")};
      if (sizes.has(Argument::trans))
        sizes.trans = pick(is_complex(routine.precision) ? "NC" : "NT");
      if (sizes.has(Argument::range)) sizes.range = pick("AIV");
      if (sizes.has(Argument::balanc)) sizes.balanc = pick("NPSB");
      if (sizes.get_kind() == ProblemKind::nonsymmetric) sizes.jobvt = pick("NV");
      sizes.il = sizes.n / 2;
      sizes.iu = sizes.n;
      sizes.vl = 0.9;
      sizes.vu = 1.2;
      if (!has_stages(sizes)) continue;
      EXPECT_TRUE(compare_with_host(fixture, sizes, build_staged)) << describe_call(sizes);
      ++call_count;
    }
  }
  EXPECT_GT(call_count, 300);
}

TEST_P(Lapack, ServerExitLeavesCallerArraysUnchanged) {
  DeviceFixture fixture{GetParam()};
  SampleProblem sample{make_call_with_vectors({Family::sygv, Precision::d}, 40), nullptr};
  SampleProblem untouched{make_call_with_vectors({Family::sygv, Precision::d}, 40), nullptr};
  const LapackCall& call = sample.reset_inputs();
  fixture.signal_server();
  const ExecutionResult result = run_unblocked(fixture, call, Method::substitute);
  EXPECT_FALSE(result.is_complete);
  EXPECT_EQ(result.faults.at(0).error.get_code(), ErrorCode::device_lost);
  EXPECT_EQ(compute_max_difference(call, untouched.reset_inputs(), Argument::a), 0);
}

/// A well-conditioned call that has blocked steps, with random options, padding and row order.
/// Equal seeds give equal problems.
class LinearSystem {
 public:
  LinearSystem(Routine routine, unsigned seed, std::int64_t min_size, std::int64_t max_size)
      : call{routine}, random_{seed} {
    call.n = random_between(min_size, max_size);
    if (call.has(Argument::m)) call.m = random_between(min_size, max_size);
    if (call.has(Argument::nrhs)) call.nrhs = random_between(1, max_size);
    if (call.has(Argument::uplo)) call.uplo = "UL"[random_between(0, 1)];
    if (call.has(Argument::trans)) call.trans = "NTC"[random_between(0, 2)];
    for (const Argument array : {Argument::a, Argument::b, Argument::ipiv, Argument::info}) {
      const ArrayAccess access = get_array_access(call, array);
      const std::int64_t leading_dimension = access.get_extent().rows + random_between(0, 3);
      const std::int64_t bytes =
          leading_dimension * (access.get_extent().columns + 1) * access.element_bytes;
      auto& storage = arrays_.emplace_back(bytes, std::byte{0x3f});
      call[array] = {Location::from_pointer(storage.data()), leading_dimension};
    }
    std::vector<std::int64_t> dominant_row(call.get_row_count());
    std::iota(dominant_row.begin(), dominant_row.end(), 0);
    if (routine.family == Family::getrf || routine.family == Family::gesv)
      std::ranges::shuffle(dominant_row, random_);
    fill_random(Argument::a, 0.4 / std::sqrt(max_size));
    fill_random(Argument::b, 1);
    for (std::int64_t j = 0; j < call.get_min_dimension(); ++j)
      set_element(Argument::a, dominant_row[j], j, 1);
    for (std::int64_t i = 0; i < get_array_access(call, Argument::ipiv).read.rows; ++i) {
      set_integer(call, Argument::ipiv, i, random_between(i + 1, call.n));
    }
  }

  void set_element(Argument array, std::int64_t row, std::int64_t column,
                   std::complex<double> value) {
    const Precision precision = call.routine.precision;
    const std::int64_t element = get_element_bytes(precision);
    std::memcpy(call[array].start.get_pointer() +
                    ((row + (column * call[array].leading_dimension)) * element),
                encode_scalar({value.real(), value.imag()}, precision).data(), element);
  }

  /// Also compares padding and the other triangle, which differ only if a routine wrote there.
  void expect_same_as(const LinearSystem& expected, bool compares_a = true) const {
    SCOPED_TRACE(fmt::format("{} {}{} m={} n={} nrhs={}", SymbolName{call.routine}.view(),
                             call.uplo, call.trans, call.m, call.n, call.nrhs));
    EXPECT_EQ(arrays_[2], expected.arrays_[2]) << "ipiv";
    EXPECT_EQ(arrays_[3], expected.arrays_[3]) << "info";
    const Precision precision = call.routine.precision;
    for (const Argument array : {Argument::a, Argument::b}) {
      if (!call.has(array) || (array == Argument::a && !compares_a)) continue;
      const Shape all{call[array].leading_dimension,
                      get_array_access(call, array).get_extent().columns + 1};
      EXPECT_LT(compute_max_difference(call, expected.call, array, all),
                10 * std::max(call.get_row_count(), call.n) * get_epsilon(precision));
    }
  }

  LapackCall call;

 private:
  std::int64_t random_between(std::int64_t min_value, std::int64_t max_value) {
    return std::uniform_int_distribution{min_value, max_value}(random_);
  }

  void fill_random(Argument array, double amplitude) {
    const Shape shape = get_array_access(call, array).get_extent();
    std::uniform_real_distribution noise{-amplitude, amplitude};
    for (std::int64_t j = 0; j < shape.columns; ++j) {
      for (std::int64_t i = 0; i < shape.rows; ++i)
        set_element(array, i, j, {noise(random_), noise(random_)});
    }
  }

  std::mt19937 random_;
  std::vector<std::vector<std::byte>> arrays_;
};

std::vector<Routine> list_blocked_routines() {
  std::vector<Routine> routines;
  std::ranges::copy_if(lapack_routines, std::back_inserter(routines),
                       [](Routine routine) { return has_blocked_steps({routine}); });
  return routines;
}

/// `before_host_work` is called each time that the host's library is about to run.
ExecutionResult run_blocked(
    DeviceFixture& fixture, const LapackCall& call, std::int64_t tile_size,
    const std::function<void()>& before_host_work = [] {}) {
  const HostFallback fallback{&get_host_library(), [&](const auto& work, auto /*faults*/) {
                                before_host_work();
                                work();
                              }};
  const auto plan = build_blocked_plan(std::make_shared<LapackInput>(call),
                                       {&get_host_library(), nullptr, tile_size});
  ExecutionResult result =
      execute_plan(*plan, std::array{DeviceShare{&fixture.device_context}}, fallback);
  EXPECT_LE(result.faults.size(), 1);
  if (!result.is_complete) get_host_library().run(call);
  return result;
}

TEST_P(Lapack, BlockedCallsMatchHostPivotsFactorsAndSolutions) {
  DeviceFixture fixture{GetParam()};
  ASSERT_EQ(list_blocked_routines().size(), 24);
  for (unsigned seed = 0; const Routine routine : list_blocked_routines()) {
    for (const std::int64_t tile_size : {0, 5, 8, 11}) {
      const std::int64_t max_size = tile_size == 0 ? 12 : 4 * tile_size;
      LinearSystem expected{routine, ++seed, 2, max_size};
      LinearSystem actual{routine, seed, 2, max_size};
      get_host_library().run(expected.call);
      ASSERT_EQ(get_integer(expected.call, Argument::info, 0), 0);
      const ExecutionResult result = run_blocked(fixture, actual.call, tile_size);
      EXPECT_TRUE(result.used_device && result.faults.empty() && !result.is_recomputed);
      actual.expect_same_as(expected);
    }
  }
}

TEST_P(Lapack, BlockedCallsReportFirstZeroPivotAndSkipSolve) {
  DeviceFixture fixture{GetParam()};
  for (unsigned seed = 0; const Routine routine : list_blocked_routines()) {
    if (routine.family == Family::getrs || routine.family == Family::potrs) continue;
    const bool is_lu = routine.get_lapack_row().kind == ProblemKind::lu;
    for (const std::int64_t bad_column : {0, 7, 8}) {
      LinearSystem expected{routine, ++seed, 24, 30};
      LinearSystem actual{routine, seed, 24, 30};
      for (LinearSystem* system : {&expected, &actual}) {
        for (const std::int64_t column : {bad_column, bad_column + 9}) {
          for (std::int64_t i = 0; i < actual.call.get_row_count(); ++i)
            system->set_element(Argument::a, i, column, 0);
        }
      }
      get_host_library().run(expected.call);
      EXPECT_TRUE(run_blocked(fixture, actual.call, 8).is_complete);
      EXPECT_EQ(get_integer(actual.call, Argument::info, 0), bad_column + 1);
      actual.expect_same_as(expected, is_lu);  // A is undefined after a failed Cholesky
    }
  }
}

TEST_P(Lapack, HostCompletesBlockedCallAfterServerExit) {
  for (unsigned seed = 0; const Family family : {Family::gesv, Family::posv}) {
    for (const int kill_at_host_call : {1, 3}) {
      DeviceFixture fixture{GetParam()};
      LinearSystem expected{{family, Precision::z}, ++seed, 33, 40};
      LinearSystem actual{{family, Precision::z}, seed, 33, 40};
      get_host_library().run(expected.call);
      int host_call_count = 0;
      const ExecutionResult result = run_blocked(fixture, actual.call, 8, [&] {
        if (++host_call_count == kill_at_host_call) fixture.signal_server();
      });
      EXPECT_EQ(result.faults.at(0).error.get_code(), ErrorCode::device_lost);
      EXPECT_EQ(result.used_device, kill_at_host_call > 1);
      actual.expect_same_as(expected);
    }
  }
}

RUN_ON_EVERY_DEVICE(Lapack);

TEST(LapackChecks, InputCheckDetectsRepeatedRowOrColumn) {
  ThreadPool thread_pool{"test", 2};
  for (const Family family : {Family::gesv, Family::posv}) {
    for (unsigned seed = 0; seed < 8; ++seed) {
      LinearSystem system{{family, Precision::z}, seed, 20, 30};
      const LapackCall& call = system.call;
      EXPECT_FALSE(has_repeated_row_or_column(thread_pool, call));
      for (std::int64_t i = 0; i < call.n; ++i) {
        const std::complex<double> value(i % 14 + 1, i == 3 || i == 17 ? 0 : i);
        for (const std::int64_t line : {3, 17}) {
          if (family == Family::posv || seed % 2 == 0)
            system.set_element(Argument::a, line, i, value);
          if (family == Family::posv || seed % 2 == 1)
            system.set_element(Argument::a, i, line, std::conj(value));
        }
      }
      EXPECT_TRUE(has_repeated_row_or_column(thread_pool, call)) << seed;
    }
  }
}

TEST(LapackChecks, VerificationAcceptsCorrectResultAndRejectsOneWrongElement) {
  constexpr std::int64_t n = 50;
  ThreadPool thread_pool{"test", 2};
  for (const Family family :
       {Family::syevd, Family::syevx, Family::sygvd, Family::gesvd, Family::geev}) {
    for (const int variant : {1, 2, 3}) {
      LapackCall sizes = make_call_with_vectors({family, Precision::d}, n);
      if (family == Family::sygvd) sizes.itype = variant;
      if (family == Family::gesvd && variant > 1) (variant == 2 ? sizes.jobu : sizes.jobvt) = 'N';
      if (family == Family::geev && variant > 1) sizes.jobvt = 'V';
      SampleProblem input{sizes, nullptr};
      SampleProblem output{sizes, &get_host_library()};
      const LapackCall& call = input.reset_inputs();
      const LapackCall& result = output.reset_inputs();
      get_host_library().run(result);
      const auto is_accepted = [&] {
        return verify_result(thread_pool, call, check_input(thread_pool, call),
                             {result, result, n, n});
      };
      ASSERT_TRUE(is_accepted());

      for (const Argument array : {Argument::a, Argument::z, Argument::vt, Argument::w}) {
        if (get_array_access(result, array).written.empty()) continue;
        double& element = reinterpret_cast<double*>(result[array].start.get_pointer())[7];
        for (const double error : {1e-8, std::nan("")}) {
          const double original = std::exchange(element, element + error);
          EXPECT_FALSE(is_accepted()) << SymbolName{call.routine}.view() << ' ' << variant;
          element = original;
        }
      }
    }
  }
}

}  // namespace
}  // namespace offramp
