// Test fixtures that run the runtime on a device with its own server process.
#pragma once

#include <gtest/gtest.h>

#include <csignal>
#include <memory>
#include <random>
#include <thread>
#include <vector>

#include "base/error.hpp"
#include "base/process.hpp"
#include "device/proxy/local_device.hpp"
#include "offload/device_context.hpp"
#include "test_devices.hpp"

namespace offramp {

/// Returns the newest server of `offramp serve`, of which only one may run on this machine.
inline pid_t find_remote_server() {
  pid_t newest = 0;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc"}) {
    const pid_t process = parse_leading_integer(entry.path().filename().string());
    const ProcessStatus status = read_process_status(process);
    if (status.name == "offramp-server" &&
        read_process_status(status.parent_pid).name == "offramp-serve") {
      newest = std::max(newest, process);
    }
  }
  if (newest == 0)
    fail(ErrorCode::unavailable, "found no server of `offramp serve` on this machine");
  return newest;
}

struct DeviceFixture {
  explicit DeviceFixture(DeviceName name, ContextLimits limits = {})
      : device_context{open_local_device(name, &server), limits, resources, *counters} {
    if (name.get_backend().name == "remote") server = find_remote_server();
  }

  Context& get_context() { return device_context.get_context(); }

  /// Returns when the server has stopped or ended.
  void signal_server(int signal = SIGKILL) const {
    ::kill(server, signal);
    while (std::string_view{"TZ?"}.find(read_process_status(server).state) ==
           std::string_view::npos) {
      std::this_thread::yield();
    }
  }

  pid_t server = 0;
  ProcessResources resources{3};
  ThreadPool& thread_pool = resources.thread_pool;
  std::unique_ptr<DeviceCounters> counters = std::make_unique<DeviceCounters>();
  DeviceContext device_context;
};

inline constexpr Routine dgemm{Family::gemm, Precision::d};

class OnEveryDevice : public testing::TestWithParam<DeviceName> {};

#define RUN_ON_EVERY_DEVICE(Suite)                                           \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(get_test_devices()), \
                           [](const auto& test) { return get_test_name(test.param); })

/// Returns the code of the error that `work` throws, or nullopt.
template <class Work>
std::optional<ErrorCode> catch_error_code(const Work& work) {
  try {
    work();
    return std::nullopt;
  } catch (const Error& error) {
    return error.get_code();
  }
}

inline std::vector<std::byte> make_random_bytes(std::size_t count, unsigned seed) {
  std::vector<std::byte> bytes(count);
  for (std::byte& byte : bytes)
    byte = static_cast<std::byte>((seed = (seed * 1664525) + 1013904223) >> 24);
  return bytes;
}

}  // namespace offramp
