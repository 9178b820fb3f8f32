#include <regex>

#include "calls/symbol_mangling.hpp"
#include "netlib/netlib.hpp"

namespace offramp {
namespace {

/// The testers make millions of level-2 calls to check their results. And sbdsqr, on the host, is
/// marginal in svd.in: on the output of OpenBLAS's sgebrd it reaches 50.5 against a threshold
/// of 50.
constexpr const char* skipped_routines = "gemv,symv,hemv,trmv,trsv,sgebrd";

std::string shorten_input(std::string input) {
  const auto replace_lines = [&](const std::string& pattern, const char* replacement) {
    input = std::regex_replace(input, std::regex{"\n" + pattern + "(?=\n)"}, replacement);
  };
  replace_lines(".*Number of (values of (NB|NRHS)|parameter values)", "\n1");
  replace_lines(".*Number of values of [MN]", "\n2");
  replace_lines(".*Values of M( .*)?", "\n10 3");
  replace_lines(".*Values of N( .*)?", "\n7 10");
  replace_lines("(?!.(GE|PO|TR|SY|QR|QP|LS) )[SDCZ][A-Z][A-Z0-9]( .*List types.*| *)", "");
  return input;
}

class NetlibLapack : public Netlib {
 protected:
  static bool uses_full_input() { return get_device().get_backend().name == "cpu"; }
  static bool has_lapack() { return get_device().get_backend().name != "opencl"; }

  /// The CPU worker runs Netlib's full input, and `min_pass_count` lines must report a pass. A GPU,
  /// and even more its mock, is far slower on tiny calls, so it runs fewer sizes.
  void run_lapack(const std::string& tester, const std::string& input, std::size_t min_pass_count) {
    const std::string output = run_to_end(tester, input);
    EXPECT_GE(count_occurrences(output, "passed"), uses_full_input() ? min_pass_count : 1)
        << output;
    EXPECT_EQ(count_occurrences(output, "failed"), 0) << output;
  }

  std::string run_to_end(const std::string& tester, const std::string& input) {
    std::string text = read_text_file(get_netlib_directory() / "lapack" / input);
    EXPECT_FALSE(text.empty()) << "install liblapack-test";
    if (!uses_full_input()) text = shorten_input(text);
    std::string output =
        run_tester("lapack/" + tester + get_precision(), text,
                   has_lapack() ? "--ranks-may-differ" : "--tile=4", skipped_routines);
    EXPECT_EQ(count_occurrences(output, "***"), 0) << output;
    EXPECT_EQ(count_occurrences(output, "End of tests"), 1) << output;
    return output;
  }

  void expect_offloaded(std::initializer_list<Family> families) const {
    const auto index = std::string_view{"sdcz"}.find(get_precision());
    const Json all = read_routines();
    for (const Family family : families) {
      const SymbolName name{Routine{family, static_cast<Precision>(index)}};
      const auto row = std::ranges::find_if(
          all, [&](const Json& entry) { return entry.at("name") == name.c_str(); });
      ASSERT_NE(row, all.end()) << name.view();
      EXPECT_GE(row->at("offloaded"), uses_full_input() ? 40 : 2) << *row;
      EXPECT_EQ(row->at("fallbacks"), 0) << *row;
    }
  }
};

using enum Family;

TEST_P(NetlibLapack, LinearEquationsPass) {
  run_lapack("xlintst", get_precision() + "test.in", 86);
  expect_offloaded({gesv, getrf, getrs, posv, potrf, potrs});
  if (!has_lapack()) return;
  expect_offloaded({getri, potri, trtrs, trtri, sysv, sytrf, sytrs});
  expect_offloaded({geqrf, geqp3, orgqr, ormqr, gels, gelsd});
  if (is_complex() && get_device().get_backend().name != "cuda")
    expect_offloaded({hesv, hetrf, hetrs});
}

TEST_P(NetlibLapack, SymmetricEigenproblemsPass) {
  if (!has_lapack()) GTEST_SKIP();
  for (const char* input : {"sep.in", "se2.in"}) {
    run_lapack("xeigtst", input, 11);
    expect_offloaded({syev, syevd, syevr, syevx, sytrd});
  }
}

TEST_P(NetlibLapack, GeneralizedEigenproblemsPass) {
  if (!has_lapack()) GTEST_SKIP();
  run_lapack("xeigtst", get_precision() + "sg.in", 3);
  expect_offloaded({sygv, sygvd, sygvx});
}

TEST_P(NetlibLapack, SingularValuesPass) {
  if (!has_lapack()) GTEST_SKIP();
  run_lapack("xeigtst", "svd.in", 16);
  expect_offloaded({gesvd, gesdd});
  if (get_precision() != "s") expect_offloaded({gebrd});
}

TEST_P(NetlibLapack, NonsymmetricEigenproblemsPass) {
  if (!has_lapack()) GTEST_SKIP();
  const std::string input = get_precision() + "ed.in";
  if (uses_full_input()) {
    run_lapack("xeigtst", input, 8);
  } else {
    // Tests 5 to 7 require equal bits with and without left vectors or condition numbers. A GPU
    // leaves some of those calls to the host.
    const std::string output = run_to_end("xeigtst", input);
    EXPECT_FALSE(std::regex_search(output, std::regex{R"(test\((?! [567]\)))"})) << output;
  }
  expect_offloaded({geev, geevx});
}

RUN_IN_EVERY_PRECISION(NetlibLapack);

}  // namespace
}  // namespace offramp
