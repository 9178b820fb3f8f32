// Fixtures for testing the public API on each device in OFFRAMP_TEST_DEVICES.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <numeric>
#include <offramp/offramp.hpp>
#include <sstream>
#include <string>
#include <vector>

namespace offramp {

inline std::vector<std::string> get_test_devices() {
  const char* configured = std::getenv("OFFRAMP_TEST_DEVICES");
  std::istringstream list{configured != nullptr ? configured : "cpu"};
  std::vector<std::string> names;
  for (std::string name; std::getline(list, name, ',');) names.push_back(name);
  return names;
}

class OnEveryDevice : public testing::TestWithParam<std::string> {
 protected:
  static bool is_cpu() { return GetParam() == "cpu"; }
  static bool is_opencl() { return GetParam() == "opencl"; }

  Device test_device = device(GetParam());
  Stream stream{test_device};
};

/// A GPU runs kernels only if nvcc has compiled the tests, as scripts/gpu-check does.
class WithKernels : public OnEveryDevice {
#ifndef __CUDACC__
  void SetUp() override {
    if (!is_cpu()) GTEST_SKIP() << "not compiled by nvcc";
  }
#endif
};

#define RUN_ON_EVERY_DEVICE(Suite)                                           \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(get_test_devices()), \
                           [](const auto& test) { return test.param; })

template <class Work>
testing::AssertionResult fails_with(offramp_status status, const std::string& message_part,
                                    const Work& work) {
  try {
    work();
    return testing::AssertionFailure()
           << "expected status " << status << ", but no error was thrown";
  } catch (const Error& error) {
    if (error.status() == status &&
        std::string{error.what()}.find(message_part) != std::string::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "status " << error.status() << ": " << error.what();
  }
}

#define EXPECT_FAILS(status, message_part, ...) \
  EXPECT_TRUE(fails_with(status, message_part, [&] { __VA_ARGS__; }))

template <class Number = double>
std::vector<Number> make_sequence(std::size_t size, Number first = 0) {
  std::vector<Number> numbers(size);
  std::iota(numbers.begin(), numbers.end(), first);
  return numbers;
}

template <class Element>
std::vector<Element> read_buffer(const Stream& stream, const Buffer<Element>& buffer) {
  std::vector<Element> elements(buffer.size());
  stream.copy(elements, buffer).wait();
  return elements;
}

/// Returns the counter `key` of `device_name` from the JSON report.
inline std::uint64_t get_report_counter(const std::string& device_name, const std::string& key) {
  const std::string text = report();
  const std::size_t row = text.find('"' + device_name + ":0\"", text.find("\"devices\""));
  return std::stoull(text.substr(text.find('"' + key, row) + key.size() + 3));
}

}  // namespace offramp
