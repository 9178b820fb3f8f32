// Tests memory accounting on mock /proc and /sys trees of three kinds of machine.
#include <filesystem>
#include <fstream>

#include "base/host_memory.hpp"
#include "base/mpi_rank_info.hpp"
#include "offload/plan/blas/tiling.hpp"
#include "runtime/fixture.hpp"

namespace offramp {
namespace {

namespace fs = std::filesystem;

class HostMemoryTree : public testing::Test {
 protected:
  ~HostMemoryTree() override { fs::remove_all(root); }

  void write_file(const fs::path& file, const std::string& text) const {
    fs::create_directories((root / file).parent_path());
    std::ofstream{root / file} << text << '\n';
  }
  void write_gib(const fs::path& file, std::uint64_t gibibytes) const {
    write_file(file, std::to_string(gibibytes * GiB));
  }

  void write_meminfo(std::uint64_t total, std::uint64_t free, std::uint64_t available) const {
    write_file(
        "proc/meminfo",
        fmt::format("MemTotal:  {} kB\nMemFree:  {} kB\nMemAvailable:  {} kB\nHugePages_Total:  0",
                    total * MiB, free * MiB, available * MiB));
  }

  fs::path root = fs::path{testing::TempDir()} / fmt::format("offramp-machine-{}", ::getpid());
};

TEST_F(HostMemoryTree, ApuGpuMemoryCountsAgainstCgroupLimit) {
  write_meminfo(64, 60, 60);
  write_file("proc/self/cgroup", "0::/job");
  write_gib("sys/fs/cgroup/job/memory.max", 48);
  write_gib("sys/fs/cgroup/job/memory.current", 4);
  write_gib("sys/class/drm/card0/device/mem_info_gtt_used", 0);
  EXPECT_EQ(read_host_memory(0, root).available_bytes, 44 * GiB);

  write_meminfo(64, 28, 28);
  for (const char* name : {"card0", "card0-DP-1", "renderD128"}) {
    write_gib(fs::path{"sys/class/drm"} / name / "device/mem_info_gtt_used", 32);
  }
  EXPECT_EQ(read_host_memory(0, root).available_bytes, 12 * GiB);
  write_file("sys/fs/cgroup/job/memory.max", "max");
  EXPECT_EQ(read_host_memory(0, root).available_bytes,
            28 * GiB);  // GPU memory is not subtracted twice
}

TEST_F(HostMemoryTree, PageCacheCountsAsAvailableOnGb10) {
  write_meminfo(120, 1, 110);
  write_file("proc/self/cgroup", "0::/user.slice");
  MemoryUsageTable memory_usage;
  EXPECT_EQ(
      get_pool_name({.uses_host_memory = true, .identity{"GPU-1"}}, MemorySpace::device).view(),
      host_pool.view());
  EXPECT_GT(read_host_pool(memory_usage, root).safe_bytes, 100 * GiB);

  write_gib("sys/fs/cgroup/user.slice/memory.max", 100);
  write_gib("sys/fs/cgroup/user.slice/memory.current", 99);
  write_file("sys/fs/cgroup/user.slice/memory.stat",
             fmt::format("anon {0}\nfile {1}\nshmem {0}\ninactive_file {2}\nactive_file {0}",
                         5 * GiB, 94 * GiB, 84 * GiB));
  EXPECT_EQ(read_host_pool(memory_usage, root).available_bytes, 90 * GiB);
  MemoryUsageEntry& on_gpu = memory_usage.open(host_pool, 0, true);
  on_gpu.reserved_bytes = on_gpu.committed_bytes = 30 * GiB;
  EXPECT_EQ(read_host_pool(memory_usage, root).available_bytes, 60 * GiB);
}

TEST_F(HostMemoryTree, TightestNestedCgroupLimitAppliesInV1AndV2) {
  write_meminfo(256, 200, 200);
  write_file("proc/self/cgroup", "0::/slurm/job/step");
  write_gib("sys/fs/cgroup/slurm/job/step/memory.max", 16);
  write_gib("sys/fs/cgroup/slurm/job/step/memory.current", 1);
  write_gib("sys/fs/cgroup/slurm/job/memory.high", 32);
  write_gib("sys/fs/cgroup/slurm/job/memory.current", 29);
  HostMemory memory = read_host_memory(0, root);
  EXPECT_EQ(std::tuple(memory.total_bytes, memory.available_bytes, memory.limiting_cgroup),
            std::tuple(16 * GiB, 3 * GiB, "/slurm/job"));

  // In a container, the mount shows only the container's own group.
  write_file("proc/self/cgroup", "5:cpu,cpuacct:/x\n4:memory:/docker/abc\n0::/");
  write_gib("sys/fs/cgroup/memory/memory.limit_in_bytes", 8);
  write_gib("sys/fs/cgroup/memory/memory.usage_in_bytes", 7);
  write_file("sys/fs/cgroup/memory/memory.stat",
             fmt::format("inactive_file 0\ntotal_inactive_file {}", 4 * GiB));
  memory = read_host_memory(0, root);
  EXPECT_EQ(std::tuple(memory.total_bytes, memory.available_bytes), std::tuple(8 * GiB, 5 * GiB));
}

TEST(MemoryUsageTable, ReservationIsVisibleUntilOwnerIsDestroyed) {
  const MemoryUsageTable observer;
  const auto sum_reserved_bytes = [&] {
    std::uint64_t total = 0;
    observer.for_each([&](const MemoryUsageEntry& entry, int) {
      total += entry.pool.view() == std::to_string(::getpid()) ? entry.reserved_bytes.load() : 0;
    });
    return total;
  };
  {
    MemoryUsageTable owner;
    owner.open({std::to_string(::getpid())}, 0, false).reserved_bytes = 123;
    EXPECT_EQ(sum_reserved_bytes(), 123);
  }
  EXPECT_EQ(sum_reserved_bytes(), 0);
}

TEST(Tiling, HalvingShrinksTilesAndPreservesDepth) {
  for (const Routine routine : level3_routines) {
    const BlasCall call{.routine = routine, .m = 5000, .n = 6000, .k = 7000};
    const TilingLimits limits{false, 8 * GiB, GiB};
    const Tiling first = choose_tiling(call, limits);
    Tiling last = first;
    while (const auto smaller = halve_tiling(call, last, limits)) {
      ASSERT_LE(smaller->get_device_bytes(), last.get_device_bytes() / 2);
      ASSERT_EQ(smaller->depth, first.depth);
      last = *smaller;
    }
    EXPECT_LT(last.get_device_bytes(), first.get_device_bytes() / 3);
  }
}

TEST(MpiRankInfo, ParsesVariablesOfEachLauncher) {
  using Variables = std::map<std::string, std::string, std::less<>>;
  const auto parse_rank_info = [](const Variables& variables) {
    const MpiRankInfo rank_info = MpiRankInfo::parse_variables([&](std::string_view name) {
      return variables.contains(name) ? variables.find(name)->second : "";
    });
    return std::tuple{rank_info.rank, rank_info.local_rank, rank_info.local_rank_count,
                      rank_info.has_several_ranks};
  };
  const std::tuple sixth_of_eight{5, 1, 4, true};
  for (const Variables& launcher : std::vector<Variables>{
           {{"OMPI_COMM_WORLD_RANK", "5"},
            {"OMPI_COMM_WORLD_SIZE", "8"},
            {"OMPI_COMM_WORLD_LOCAL_RANK", "1"},
            {"OMPI_COMM_WORLD_LOCAL_SIZE", "4"},
            {"SLURM_PROCID", "1"},
            {"SLURM_LOCALID", "0"}},
           {{"PMI_RANK", "5"},
            {"PMI_SIZE", "8"},
            {"MPI_LOCALRANKID", "1"},
            {"MPI_LOCALNRANKS", "4"}},
           {{"SLURM_PROCID", "5"},
            {"SLURM_STEP_NUM_TASKS", "8"},
            {"SLURM_LOCALID", "1"},
            {"SLURM_STEP_TASKS_PER_NODE", "4(x2)"}},
           {{"FLUX_TASK_RANK", "5"},
            {"FLUX_JOB_SIZE", "8"},
            {"FLUX_TASK_LOCAL_ID", "1"},
            {"FLUX_JOB_NNODES", "2"}},
           {{"PALS_RANKID", "5"}, {"PALS_LOCAL_RANKID", "1"}, {"PALS_LOCAL_SIZE", "4"}}}) {
    EXPECT_EQ(parse_rank_info(launcher), sixth_of_eight) << launcher.begin()->first;
  }
  EXPECT_EQ(parse_rank_info({}), std::tuple(-1, 0, 1, false));
  EXPECT_EQ(parse_rank_info({{"SLURM_PROCID", "0"}, {"SLURM_LOCALID", "0"}}),
            std::tuple(0, 0, 1, false));
  EXPECT_EQ(parse_rank_info({{"PMIX_RANK", "5"}, {"PMIX_LOCAL_RANK", "1"}}),
            std::tuple(5, 5, 2, true));

  Variables pty_step{
      {"SLURM_PROCID", "0"}, {"SLURM_STEP_NUM_TASKS", "4"}, {"SLURM_PTY_PORT", "4000"}};
  pty_step["SLURM_TASK_PID"] = "2147483647";  // a shell in another process group
  EXPECT_EQ(parse_rank_info(pty_step), std::tuple(-1, 0, 1, false));
  pty_step["SLURM_TASK_PID"] = std::to_string(::getpid());
  EXPECT_EQ(parse_rank_info(pty_step), std::tuple(0, 0, 4, true));
}

}  // namespace
}  // namespace offramp
