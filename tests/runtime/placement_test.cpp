// The cost model, on synthetic machines.
#include <gtest/gtest.h>

#include <cmath>

#include "device/device_name.hpp"
#include "device/host_library.hpp"
#include "offload/calibration_set.hpp"
#include "offload/plan/build_plans.hpp"
#include "runtime/fixture.hpp"

namespace offramp {
namespace {

constexpr HardwareRates avx2_cores{.thread_count = 16, .fp32_flops = 96e9, .fp64_flops = 48e9};
constexpr HardwareRates reference_core{0, static_cast<std::uint8_t>(HostLibrary::Kind::reference),
                                       1, 6e9, 6e9};

DeviceModel make_gpu(const char* name = "cuda", double fp64_flops = 60e12) {
  const DeviceName device = DeviceName::parse(name);
  const HardwareRates rates{device.backend_index, 0, 0, 60e12, fp64_flops, 50e9};
  return {{rates, device.get_backend(), 16}, {}, 70 * GiB, 352 * MiB};
}

DeviceModel make_worker() {
  return {{avx2_cores, DeviceName{}.get_backend(), 16}, {.shares_host = true}, 448 * MiB, 0};
}

/// Returns the best plan's time as a fraction of the host's, and checks the lower bound.
double estimate_time_ratio(const DeviceModel& device, const HardwareRates& host,
                           const MathCall& call) {
  static const MathLibrary library{SharedLibrary{{"libopenblas.so.0"}}};
  const CostModel model{PerformanceProfile{host}, 16, {device}};
  double seconds = HUGE_VAL;
  const PlanList plans = build_plans(call, {&library, &model}).value();
  for (const auto& plan : plans) {
    const double plan_seconds = estimate_cost(model, plan->list_workloads(model)).seconds;
    EXPECT_TRUE(plan->is_last_resort() || estimate_min_seconds(model, call) <= plan_seconds)
        << describe_call(call);
    seconds = std::min(seconds, plan_seconds);
  }
  return seconds / model.host.estimate_seconds(list_work(call));
}

bool is_faster(const DeviceModel& device, const HardwareRates& host, const MathCall& call) {
  return exceeds_min_speedup(estimate_time_ratio(device, host, call), 1);
}

BlasCall make_product(std::int64_t m, std::int64_t n, std::int64_t k) {
  return {.routine = dgemm, .m = m, .n = n, .k = k};
}

LapackCall make_lapack_call(Family family, std::int64_t n, char jobz = 'N') {
  return make_square_call({.routine = {family, Precision::d}, .jobz = jobz}, n);
}

TEST(CostModel, GpuIsFasterOnlyOnLargeProducts) {
  EXPECT_TRUE(is_faster(make_gpu(), avx2_cores, make_product(4096, 4096, 4096)));
  EXPECT_FALSE(is_faster(make_gpu(), avx2_cores, make_product(200, 200, 200)));
  EXPECT_FALSE(is_faster(make_gpu(), avx2_cores, make_product(20'000, 20'000, 16)));
  EXPECT_FALSE(is_faster(make_gpu(), avx2_cores, make_product(16, 16, 10'000'000)));
}

TEST(CostModel, GpuWithWeakFp64IsFasterOnlyInSinglePrecision) {
  BlasCall call = make_product(4096, 4096, 4096);
  EXPECT_FALSE(is_faster(make_gpu("cuda", 0.4e12), avx2_cores, call));
  call.routine.precision = Precision::s;
  EXPECT_TRUE(is_faster(make_gpu("cuda", 0.4e12), avx2_cores, call));
}

TEST(CostModel, WorkerIsFasterThanReferenceBlas) {
  EXPECT_TRUE(is_faster(make_worker(), reference_core, make_product(300, 300, 300)));
  EXPECT_FALSE(is_faster(make_worker(), reference_core, make_product(20, 20, 20)));
}

TEST(CostModel, WorkerBeatsItsOwnLibraryOnlyBySubstitute) {
  for (const std::int64_t n : {40, 400, 4000}) {
    for (const Routine routine : level3_routines)
      EXPECT_FALSE(is_faster(make_worker(), avx2_cores, make_square_call(routine, n, {})));
    for (const Routine routine : lapack_routines)
      EXPECT_FALSE(is_faster(make_worker(), avx2_cores, make_square_call({routine}, n)));
    EXPECT_FALSE(is_faster(make_worker(), avx2_cores, make_lapack_call(Family::syevd, n, 'V')));
  }
  EXPECT_TRUE(is_faster(make_worker(), avx2_cores, make_lapack_call(Family::syev, 1000, 'V')));
}

TEST(CostModel, FewEigenvectorsCostLessThanAll) {
  const PerformanceProfile host{avx2_cores};
  LapackCall call = make_lapack_call(Family::syevx, 2000, 'V');
  const double all_seconds = host.estimate_seconds(list_work(call));
  call.range = 'I';
  call.il = call.iu = 1;
  EXPECT_LT(host.estimate_seconds(list_work(call)), all_seconds / 2);
  EXPECT_FALSE(is_faster(make_worker(), avx2_cores, call));
}

TEST(CostModel, SmallDeviceMemoryAddsTransfers) {
  DeviceModel device = make_gpu();
  device.info.max_buffer_bytes = MiB;
  EXPECT_FALSE(is_faster(device, avx2_cores, make_product(4096, 4096, 4096)));
  device = make_gpu();
  device.device_bytes = MiB;
  EXPECT_FALSE(is_faster(device, avx2_cores, make_product(4096, 4096, 4096)));
}

TEST(CostModel, CompilationCountsAsSetup) {
  CostModel model{PerformanceProfile{avx2_cores}, 16, {make_gpu()}};
  const auto loads =
      build_plans(make_product(4096, 4096, 4096), {}).value().front()->list_workloads(model);
  const CostEstimate compiled = estimate_cost(model, loads);
  model.devices.front().profile.latencies.compile_seconds = 5;
  EXPECT_EQ(estimate_cost(model, loads).seconds, compiled.seconds);
  EXPECT_DOUBLE_EQ(estimate_cost(model, loads).setup_seconds, compiled.setup_seconds + 5);
}

TEST(CostModel, BlockedPlanIsFasterOnlyOnLargeCallsAndFastDevices) {
  for (const Family family : {Family::gesv, Family::posv}) {
    EXPECT_LT(estimate_time_ratio(make_gpu("opencl"), avx2_cores, make_lapack_call(family, 30'000)),
              0.5);
    EXPECT_FALSE(is_faster(make_gpu("opencl"), avx2_cores, make_lapack_call(family, 600)));
    EXPECT_FALSE(
        is_faster(make_gpu("opencl", 0.1e12), avx2_cores, make_lapack_call(family, 30'000)));
  }
}

TEST(PerformanceProfile, InferredEfficiencyReproducesMeasuredSeconds) {
  const WorkItems work = list_work(make_product(512, 512, 512));
  for (const HardwareRates& rates :
       {avx2_cores, reference_core, make_gpu("cuda", 1e12).profile.hardware}) {
    for (const double seconds : {1e-4, 1e-2, 1.0}) {
      EfficiencyTable table;
      PerformanceProfile profile{rates};
      profile.efficiencies = &table;
      table.get_curve(dgemm, false)
          .fill(static_cast<float>(profile.infer_efficiency(work.front(), seconds)));
      EXPECT_NEAR(profile.estimate_seconds(work), seconds, 1e-4 * seconds);
    }
  }
}

TEST(EfficiencyTable, FamilyWithoutRowUsesOneOfSameKind) {
  constexpr EfficiencyTable table{{"syev"}, {"syevd", {1, 2, 3, 4, 5}}};
  EXPECT_EQ(table.get_curve({Family::syevr}, false)[4], 5);
  EXPECT_EQ(table.get_curve({Family::syev}, false)[4], 0);
  EXPECT_EQ(table.get_curve({Family::gesv}, false)[4], 0);
}

TEST(CalibrationSet, AddReplacesEqualKeyOrOldestEntry) {
  const auto set = std::make_unique<CalibrationSet>();
  for (std::uint64_t key = 1; key <= set->entries.size() + 1; ++key) set->add({key});
  set->add({.key = 5, .transfer_rate = 7});
  EXPECT_EQ(set->find(1), nullptr);
  EXPECT_NE(set->find(2), nullptr);
  EXPECT_EQ(set->find(5)->transfer_rate, 7);
}

}  // namespace
}  // namespace offramp
