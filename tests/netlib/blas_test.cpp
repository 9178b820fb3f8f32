#include <regex>

#include "netlib/netlib.hpp"

namespace offramp {
namespace {

class NetlibBlas : public Netlib {
 protected:
  std::string run_blas(const std::string& tester, const std::string& input,
                       const std::string& tile) {
    return run_tester("blas/" + tester, read_text_file(get_netlib_directory() / "blas" / input),
                      "--tile=" + tile);
  }

  /// The tester prints how often it called each routine with valid arguments.
  void expect_valid_calls_offloaded(const std::string& output, std::size_t routine_count) const {
    EXPECT_EQ(read_routines().size(), routine_count);
    for (const Json& routine : read_routines()) {
      const std::regex line{routine.at("name").get<std::string>() + R"( +PASSED.*\( *(\d+) CALLS)",
                            std::regex::icase};
      int valid_calls = 0;
      for (std::sregex_iterator match{output.begin(), output.end(), line}, end; match != end;
           ++match) {
        valid_calls += std::stoi((*match)[1]);
      }
      const int offloaded = routine.at("offloaded");
      const Json& stayed = routine.at("stayed");
      EXPECT_EQ(offloaded + stayed.value("nothing_to_do", 0), valid_calls) << routine;
      EXPECT_GT(offloaded, valid_calls / 3) << routine;
      EXPECT_EQ(routine.at("recomputed"), 0) << routine;
      EXPECT_EQ(routine.at("calls"), valid_calls + stayed.value("invalid_arguments", 0)) << routine;
    }
  }
};

TEST_P(NetlibBlas, FortranTesterPasses) {
  // Its largest sizes are 5 and 9. A GPU, and even more its mock, is slow over many tiny tiles.
  const std::string tile = get_device().get_backend().name == "cpu" ? "4" : "8";
  const std::string output =
      run_blas("xblat3" + get_precision(), get_precision() + "blat3.in", tile);
  EXPECT_EQ(count_occurrences(output, "PASSED"), is_complex() ? 18 : 12) << output;
  expect_valid_calls_offloaded(output, is_complex() ? 9 : 6);
}

TEST_P(NetlibBlas, CblasTesterPasses) {
  const std::string output =
      run_blas("x" + get_precision() + "cblat3", get_precision() + "in3", "32");
  EXPECT_EQ(count_occurrences(output, "PASSED"), is_complex() ? 27 : 18) << output;
  expect_valid_calls_offloaded(output, is_complex() ? 9 : 6);
}

TEST_P(NetlibBlas, Level2TestersPass) {
  if (get_device().get_backend().name == "opencl") GTEST_SKIP();
  const std::string precision = get_precision();
  const std::size_t tested_count = is_complex() ? 17 : 16;
  std::string output = run_blas("xblat2" + precision, precision + "blat2.in", "4");
  EXPECT_EQ(count_occurrences(output, "PASSED"), 2 * tested_count) << output;
  expect_valid_calls_offloaded(output, 4);
  output = run_blas("x" + precision + "cblat2", precision + "in2", "4");
  EXPECT_EQ(count_occurrences(output, "PASSED"), 3 * tested_count) << output;
  expect_valid_calls_offloaded(output, 4);
}

RUN_IN_EVERY_PRECISION(NetlibBlas);

}  // namespace
}  // namespace offramp
