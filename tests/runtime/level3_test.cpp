// Seeded property tests of tiled level-3 calls, on every device.
#include "offload/plan/blas/blas_plan.hpp"
#include "offload/plan/blas/tiling.hpp"

#include <sys/mman.h>

#include <cfenv>
#include <thread>

#include "runtime/fixture.hpp"
#include "runtime/problem.hpp"

namespace offramp {
namespace {

constexpr long double infinity = std::numeric_limits<long double>::infinity();
constexpr long double not_a_number = std::numeric_limits<long double>::quiet_NaN();

/// Runs `call` on `devices`, with host fallback.
ExecutionResult run_call(std::span<const DeviceShare> devices, const BlasCall& call,
                         std::int64_t max_tile_size) {
  static const MathLibrary host{SharedLibrary{{"libblas.so.3"}}};
  BlasPlan plan{call, max_tile_size};
  ExecutionResult result = execute_plan(plan, devices, {&host});
  if (!result.is_complete) host.run(call);
  return result;
}

ExecutionResult run_call(DeviceFixture& fixture, const BlasCall& call,
                         std::int64_t max_tile_size = 0) {
  return run_call(std::array{DeviceShare{&fixture.device_context}}, call, max_tile_size);
}

testing::AssertionResult is_fully_offloaded(const ExecutionResult& result) {
  if (!result.faults.empty()) return testing::AssertionFailure() << result.faults[0].error.what();
  if (!result.is_complete || result.is_recomputed)
    return testing::AssertionFailure() << "the host computed tiles";
  return testing::AssertionSuccess();
}

class Level3 : public OnEveryDevice {
 protected:
  DeviceFixture fixture{GetParam()};
  std::mt19937 random{7};
};

TEST_P(Level3, EveryRoutineIsCorrectWithSmallAndPartialTiles) {
  for (const Routine routine : level3_routines) {
    for (int trial = 0; trial < 24; ++trial) {
      Problem problem{routine, 14, random};
      ASSERT_TRUE(is_fully_offloaded(
          run_call(fixture, problem.get_call(), trial % 8 == 0 ? 0 : 2 + (trial % 8))));
      ASSERT_TRUE(problem.verify_result());
    }
  }
  EXPECT_GT(fixture.counters->kernel_count, level3_routines.size() * 24 * 4);
}

TEST_P(Level3, MatricesAboveMemoryLimitAreStreamed) {
  constexpr std::uint64_t memory_limit = 12 * KiB;
  DeviceFixture limited{GetParam(), {.job_limit = memory_limit}};
  for (const Routine routine : level3_routines) {
    for (int trial = 0; trial < 2; ++trial) {
      Problem problem{routine, 64, random};
      ASSERT_TRUE(is_fully_offloaded(run_call(limited, problem.get_call())));
      ASSERT_TRUE(problem.verify_result());
    }
  }
  EXPECT_LE(limited.counters->peak_bytes, memory_limit);
  EXPECT_GT(limited.counters->bytes_to, 100 * memory_limit);
}

TEST_P(Level3, LargeCallsAreCorrectWithDefaultTiling) {
  for (const Family family :
       {Family::gemm, Family::symm, Family::syrk, Family::trmm, Family::trsm}) {
    Problem problem{{.routine = {family, Precision::s}, .m = 1001, .n = 900, .k = 800}, random};
    ASSERT_TRUE(is_fully_offloaded(run_call(fixture, problem.get_call())));
    ASSERT_TRUE(problem.verify_result());
  }
}

// One tile, whose square operand is large enough for a device to split it.
TEST_P(Level3, LargeDiagonalBlocksAreCorrect) {
  for (const Routine routine : level3_routines) {
    if (routine.precision != Precision::z || routine.family == Family::gemm) continue;
    for (int trial = 0; trial < (routine.get_blas_row().form == Form::triangular ? 24 : 8);
         ++trial) {
      BlasCall call = Problem{routine, 2, random}.get_call();
      const bool is_rank_update = call.get_form() == Form::rank_update;
      (is_rank_update || call.side == Side::right ? call.n : call.m) =
          (call.get_form() == Form::triangular ? 70 : 260) + trial;
      Problem problem{call, random};
      ASSERT_TRUE(is_fully_offloaded(run_call(fixture, problem.get_call())));
      ASSERT_TRUE(problem.verify_result());
    }
  }
}

TEST_P(Level3, InputsAreUploadedOnceIfMemorySuffices) {
  Problem problem{{.routine = dgemm, .m = 40, .n = 50, .k = 30, .beta = one}, random};
  ASSERT_TRUE(is_fully_offloaded(run_call(fixture, problem.get_call(), 10)));
  EXPECT_EQ(fixture.counters->kernel_count, 4 * 5 * 3);
  EXPECT_EQ(fixture.counters->bytes_to, (40 * 30 + 30 * 50 + 40 * 50) * sizeof(double));
  EXPECT_EQ(fixture.counters->bytes_from, sizeof(double) * 40 * 50);
}

TEST_P(Level3, TilesAreNotCachedAcrossCalls) {
  Problem problem{{.routine = dgemm, .m = 9, .n = 9, .k = 9}, random};
  run_call(fixture, problem.get_call());
  set_element(problem.get_call(), Operand::a, 3, 3, 100);
  problem.snapshot_inputs();
  ASSERT_TRUE(is_fully_offloaded(run_call(fixture, problem.get_call())));
  EXPECT_TRUE(problem.verify_result());
}

TEST_P(Level3, CallIsSplitAcrossDevicesByWeight) {
  DeviceFixture second{GetParam()};
  DeviceFixture worker{DeviceName{}};
  const std::array<DeviceShare, 3> shares{
      {{&fixture.device_context, 1}, {&second.device_context, 2}, {&worker.device_context, 1}}};
  for (const Routine routine : level3_routines) {
    for (int trial = 0; trial < 4; ++trial) {
      Problem problem{routine, 24, random};
      ASSERT_TRUE(is_fully_offloaded(run_call(shares, problem.get_call(), 5)));
      ASSERT_TRUE(problem.verify_result());
    }
  }
  EXPECT_GT(fixture.counters->kernel_count, 100);
  EXPECT_GT(worker.counters->kernel_count, 100);
  EXPECT_GT(second.counters->kernel_count, fixture.counters->kernel_count);
}

TEST_P(Level3, ConcurrentCallsAreBitwiseReproducible) {
  std::array<std::vector<std::byte>, 4> results;
  {
    std::vector<std::jthread> threads;
    threads.reserve(results.size());
    for (auto& result : results) {
      threads.emplace_back([&] {
        std::mt19937 seeded_random{3};
        Problem problem{{.routine = dgemm, .m = 70, .n = 60, .k = 90, .beta = one}, seeded_random};
        EXPECT_TRUE(is_fully_offloaded(run_call(fixture, problem.get_call(), 16)));
        EXPECT_TRUE(problem.verify_result());
        result = problem.get_output_bytes();
      });
    }
  }
  for (const auto& result : results) EXPECT_TRUE(result == results[0]);
}

TEST_P(Level3, InputsMayAlias) {
  for (const Family family : {Family::gemm, Family::syr2k}) {
    Problem problem{{.routine = {family, Precision::z}, .m = 17, .n = 17, .k = 17}, random};
    problem.get_call().b = problem.get_call().a;
    ASSERT_TRUE(is_fully_offloaded(run_call(fixture, problem.get_call(), 5)));
    EXPECT_TRUE(problem.verify_result());
  }
}

TEST_P(Level3, OffsetsMayExceedTwoToThe31) {
  constexpr std::int64_t leading_dimension = (std::int64_t{1} << 30) + 7;
  constexpr std::size_t bytes = 5 * leading_dimension * sizeof(float);
  void* sparse = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(sparse, MAP_FAILED);
  const auto get_matrix_at_row = [&](std::uint64_t row) {
    return Matrix{Location::from_pointer(sparse).offset_by(row * 4), leading_dimension};
  };
  const BlasCall call{.routine = {Family::gemm, Precision::s},
                      .m = 5,
                      .n = 5,
                      .k = 5,
                      .a = get_matrix_at_row(0),
                      .b = get_matrix_at_row(5),
                      .c = get_matrix_at_row(10)};
  for (int i = 0; i < 5; ++i) {
    set_element(call, Operand::a, i, 4 - i, i + 1);
    set_element(call, Operand::b, 4 - i, i, 10);
  }
  ASSERT_TRUE(is_fully_offloaded(run_call(fixture, call, 2)));
  for (int i = 0; i < 5; ++i)
    EXPECT_EQ(get_element(call, Operand::c, i, i), ExactValue(10 * (i + 1)));
  ::munmap(sparse, bytes);
}

TEST_P(Level3, InfAndNanPropagateAndSetExceptionFlags) {
  struct Case {
    std::array<long double, 2> in_a;  // two elements of one row
    long double in_b;                 // multiplies `in_a[0]`
    std::optional<int> flags;
  };
  for (const auto& [in_a, in_b, flags] : std::to_array<Case>({
           {{not_a_number, 1}, 1, 0},
           {{infinity, 1}, 1, 0},
           {{infinity, 1}, 0, FE_INVALID},
           {{infinity, not_a_number}, 1, std::nullopt},
           {{1e300, not_a_number}, 1e300, std::nullopt},
       })) {
    Problem problem{{.routine = dgemm, .m = 11, .n = 9, .k = 10}, random};
    set_element(problem.get_call(), Operand::a, 6, 2, in_a[0]);
    set_element(problem.get_call(), Operand::a, 6, 7, in_a[1]);
    set_element(problem.get_call(), Operand::b, 2, 5, in_b);
    problem.snapshot_inputs();
    const ExecutionResult result = run_call(fixture, problem.get_call(), 4);
    EXPECT_TRUE(result.faults.empty());
    EXPECT_NE(result.is_recomputed, flags.has_value());
    EXPECT_EQ(result.exception_flags, flags.value_or(0));
    EXPECT_TRUE(problem.verify_result());
  }
}

TEST_P(Level3, HostRecomputesOverflowingTile) {
  Problem problem{{.routine = {Family::syrk, Precision::s}, .n = 9, .k = 9}, random};
  set_element(problem.get_call(), Operand::a, 8, 8, 1e30);
  const ExecutionResult result = run_call(fixture, problem.get_call(), 4);
  EXPECT_TRUE(result.faults.empty());
  EXPECT_TRUE(result.is_recomputed);
  EXPECT_EQ(get_element(problem.get_call(), Operand::c, 8, 8), ExactValue{infinity});
}

TEST_P(Level3, HostCompletesCallAfterServerExit) {
  int partial_fallback_count = 0;
  for (const Family family :
       {Family::gemm, Family::hemm, Family::her2k, Family::trmm, Family::trsm}) {
    DeviceFixture failing{GetParam()};
    const bool has_beta = Routine{family}.get_blas_row().form != Form::triangular;
    Problem problem{{.routine = {family, Precision::z},
                     .m = 64,
                     .n = 64,
                     .k = 64,
                     .alpha = {0.5, 1},
                     .beta = {has_beta ? -2.0 : 0.0}},
                    random};
    const std::uint64_t kill_after_kernels = 200 + (random() % 300);
    const std::jthread kill_thread{[&] {
      while (failing.counters->kernel_count < kill_after_kernels) std::this_thread::yield();
      failing.signal_server();
    }};
    const ExecutionResult result = run_call(failing, problem.get_call(), 4);
    for (const DeviceFault& fault : result.faults)
      EXPECT_EQ(fault.error.get_code(), ErrorCode::device_lost);
    partial_fallback_count += result.used_device && !result.faults.empty() ? 1 : 0;
    EXPECT_TRUE(problem.verify_result());
  }
  EXPECT_GT(partial_fallback_count, 0);
}

RUN_ON_EVERY_DEVICE(Level3);

TEST(Tiling, RespectsMemoryLimits) {
  std::mt19937 random{11};
  const auto random_size = [&](unsigned bits) {
    return static_cast<std::int64_t>(1 + (random() >> (32 - 1 - (random() % bits))));
  };
  for (int trial = 0; trial < 5000; ++trial) {
    const BlasCall call{.routine = level3_routines[random() % level3_routines.size()],
                        .side = trial % 3 == 0 ? Side::right : Side::left,
                        .m = random_size(22),
                        .n = random_size(22),
                        .k = random_size(22)};
    TilingLimits limits{trial % 2 == 0, (64 * KiB) + (random_size(31) * 16), 16 * MiB,
                        1 + (trial % 4)};
    limits.packs_operands = trial % 5 == 0;
    const Tiling tiling = choose_tiling(call, limits);
    ASSERT_LE(tiling.get_device_bytes(), limits.device_bytes);
    ASSERT_TRUE(limits.shares_host ||
                tiling.get_result_buffer_bytes() <= limits.result_buffer_bytes);
    ASSERT_GE(tiling.window, 1);
    ASSERT_LE(tiling.window, tiling.get_slots(Operand::c).count);
  }
}

}  // namespace
}  // namespace offramp
