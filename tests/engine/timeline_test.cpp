// The job's call history, and the timeline that the report builds from it.
#include "job/timeline.hpp"

#include <gtest/gtest.h>

#include "base/shared_memory.hpp"

namespace offramp {
namespace {

class CallTimelineTest : public testing::Test {
 protected:
  static constexpr std::uint64_t millisecond = 1'000'000;

  /// Adds a call of half of `period` in each period.
  void add_periodic_calls(std::uint64_t call_count, std::uint64_t period) {
    for (std::uint64_t index = 0; index < call_count; ++index) {
      const std::uint64_t start = (index + 1) * period;
      state_.history.add(CallHistory::get_track(fft_routine.get_index(), true), start,
                         start + (period / 2), period / 2);
    }
  }

  SharedMemory memory_{create_shared_file("offramp-job", sizeof(JobState))};
  JobState& state_ = memory_.as<JobState>();
};

TEST_F(CallTimelineTest, MergesOldCallsAndKeepsTheirSums) {
  add_periodic_calls(200'000, millisecond / 10);
  const Json timeline = build_timeline(state_, 20.001);
  EXPECT_EQ(timeline.at("complete_from"), 0);
  const Json& track = timeline.at("tracks").at(0);
  EXPECT_EQ(track.at("name"), "fft");
  EXPECT_EQ(track.at("offloaded"), true);
  EXPECT_LT(track.at("spans").size(), 1500U);
  std::uint64_t call_count = 0;
  double seconds = 0;
  for (const Json& span : track.at("spans")) {
    const double start = span.at(0);
    EXPECT_LE(span.at(1).get<double>() - start, std::max(1e-3, (20.001 - start) / 200) + 1e-6);
    call_count += span.at(2).get<std::uint64_t>();
    seconds += span.at(3).get<double>();
  }
  EXPECT_EQ(call_count, 200'000U);
  EXPECT_NEAR(seconds, 10, 1e-6);
}

TEST_F(CallTimelineTest, ReportsWhereOverwrittenCallsEnd) {
  add_periodic_calls(state_.history.entries.size() + 1000, 10 * millisecond);
  const Json timeline = build_timeline(state_, 666);
  EXPECT_NEAR(timeline.at("complete_from").get<double>(), 10.015, 1e-6);
  EXPECT_NEAR(timeline.at("tracks").at(0).at("spans").at(0).at(0).get<double>(), 10.01, 1e-6);
}

}  // namespace
}  // namespace offramp
