// Runs Netlib's testers, unmodified, with every call forced to a device.
#pragma once

#include <fcntl.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/cpu_allocation.hpp"
#include "base/file_descriptor.hpp"
#include "base/process.hpp"
#include "job/report.hpp"
#include "test_devices.hpp"

namespace offramp {

namespace fs = std::filesystem;

/// Holds blas/ and lapack/, with the testers, their inputs and the reference libraries.
inline fs::path get_netlib_directory() {
  const std::string configured = get_environment_value("OFFRAMP_TEST_NETLIB");
  return configured.empty() ? "/usr/lib/x86_64-linux-gnu" : configured;
}

inline std::string read_text_file(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream{file}.rdbuf();
  return text.str();
}

inline std::size_t count_occurrences(const std::string& text, const std::string& substring) {
  std::size_t count = 0;
  for (std::size_t position = 0; (position = text.find(substring, position)) != std::string::npos;
       ++position)
    ++count;
  return count;
}

class Netlib : public testing::TestWithParam<std::tuple<DeviceName, char>> {
 protected:
  /// Millions of tiny round trips take half the processor time if both ends share a core.
  static void SetUpTestSuite() {
    const std::string shard = get_environment_value("GTEST_SHARD_INDEX");
    static const CpuAllocation cores = CpuAllocation::get_for_this_process();
    const int core_count = CPU_COUNT(&cores.mask);
    if (!shard.empty())
      cores.get_partition(std::stoi(shard) % core_count, core_count).bind_this_thread();
  }

  Netlib() { fs::create_directories(scratch_); }
  ~Netlib() override { fs::remove_all(scratch_); }

  static DeviceName get_device() { return std::get<DeviceName>(GetParam()); }
  static std::string get_precision() { return {std::get<char>(GetParam())}; }
  static bool is_complex() { return get_precision() == "c" || get_precision() == "z"; }

  /// Returns the tester's output. The tester exits with 0 even when it fails.
  std::string run_tester(const fs::path& tester, const std::string& input,
                         const std::string& option, const std::string& skipped = "") {
    std::ofstream{scratch_ / "input"} << input;
    const FileDescriptor in{::open((scratch_ / "input").c_str(), O_RDONLY)};
    const FileDescriptor out{::creat((scratch_ / "standard.out").c_str(), 0600)};
    // LAPACK's testers are marginal in routines that are never offloaded. On OpenBLAS 0.3.21,
    // stest.in's SLATRS3 fails even without Offramp; ctest.in's CTQ can reach 30.6 against its
    // threshold of 30 when two BLAS libraries' roundings mix. So the BLAS depends on the precision.
    std::string libraries = (get_netlib_directory() / tester).parent_path().string() + ':';
    if (get_precision() != "c") libraries += (get_netlib_directory() / "blas:").string();
    libraries += get_environment_value("LD_LIBRARY_PATH");
    Process process{
        {.arguments = {"env", "-C", scratch_, "OPENBLAS_NUM_THREADS=1",
                       get_private_file("../../bin/offramp"), "run", "-q", "--offload=always",
                       "--no-fallback", option, "--skip=," + skipped,
                       "--device=" + get_device().to_string(), "--report=report.json", "env",
                       "LD_LIBRARY_PATH=" + libraries, get_netlib_directory() / tester},
         .descriptors = {in.get_fd(), out.get_fd(), out.get_fd()}}};
    EXPECT_EQ(process.wait(), 0);
    std::string text;
    for (const auto& file : fs::directory_iterator{scratch_}) {
      if (file.path().extension() != ".out") continue;
      text += read_text_file(file);
      fs::remove(file);
    }
    return text;
  }

  Json read_routines() const {
    return Json::parse(read_text_file(scratch_ / "report.json")).at("routines");
  }

 private:
  fs::path scratch_ =
      fs::path{testing::TempDir()} / ("offramp-netlib-" + std::to_string(::getpid()));
};

#define RUN_IN_EVERY_PRECISION(Suite)                                              \
  INSTANTIATE_TEST_SUITE_P(On, Suite,                                              \
                           testing::Combine(testing::ValuesIn(get_test_devices()), \
                                            testing::Values('s', 'd', 'c', 'z')),  \
                           [](const auto& test) {                                  \
                             return get_test_name(std::get<0>(test.param)) + '_' + \
                                    std::get<1>(test.param);                       \
                           })

}  // namespace offramp
