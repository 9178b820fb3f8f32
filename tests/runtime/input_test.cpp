// Tests option parsing and the overlap check on call arguments.
#include "calls/blas_call.hpp"
#include "job/settings.hpp"
#include "runtime/fixture.hpp"

namespace offramp {
namespace {

TEST(MemoryLimit, ParsesAllSizeFormats) {
  for (const char* text :
       {"1.5GiB", "1.5g", " 1.5 GB\r\n", "1536M", "1536 mib", "1610612736", "1610612736B"}) {
    EXPECT_EQ(MemoryLimit::parse(text).get_bytes(0), 1536 * MiB) << text;
  }
  EXPECT_EQ(MemoryLimit::parse("40 %").get_bytes(1000), 400);
}

TEST(MemoryLimit, RejectsInvalidSizes) {
  for (const char* text :
       {"", "lots", "-1G", "0", "64", "1X", "1Gx", "101%", "0%", "nan", "inf", "1e30G", "1,5G"}) {
    EXPECT_EQ(catch_error_code([&] { MemoryLimit::parse(text); }), ErrorCode::bad_argument) << text;
  }
}

TEST(DeviceList, IgnoresCaseWhitespaceAndDuplicates) {
  const std::vector<DeviceName> expected{{0, 0}, {1, 1}};
  EXPECT_EQ(parse_device_list(" CPU , Cuda: 1,cpu:0,\r\n"), expected);
  for (const char* text : {"gpu0", "cuda:", "cuda:-1", "cpu:1x", ":1", "cpu:99999999999"}) {
    EXPECT_EQ(catch_error_code([&] { parse_device_list(text); }), ErrorCode::bad_argument) << text;
  }
}

TEST(Overlap, IsExactForBlocksOfOneArray) {
  std::mt19937 random{5};
  constexpr std::int64_t leading_dimension = 9;
  const auto random_below = [&](unsigned count) {
    return static_cast<std::int64_t>(random() % count);
  };
  for (int trial = 0; trial < 5000; ++trial) {
    const std::int64_t a = random_below(60);
    const std::int64_t c = random_below(60);
    const BlasCall call{.routine = {Family::gemm, Precision::d},
                        .m = 1 + random_below(6),
                        .n = 1 + random_below(4),
                        .k = 1 + random_below(4),
                        .a = {{0, 8 * static_cast<std::uint64_t>(a)}, leading_dimension},
                        .b = {{0, MiB}, leading_dimension},
                        .c = {{0, 8 * static_cast<std::uint64_t>(c)}, leading_dimension}};
    const auto contains = [&](std::int64_t start, std::int64_t columns, std::int64_t index) {
      return index >= start && (index - start) % leading_dimension < call.m &&
             (index - start) / leading_dimension < columns;
    };
    bool overlaps = false;
    for (std::int64_t index = 0; index < 120; ++index) {
      overlaps |= contains(a, call.k, index) && contains(c, call.n, index);
    }
    ASSERT_EQ(output_overlaps_input(call), overlaps) << trial;
  }
}

}  // namespace
}  // namespace offramp
