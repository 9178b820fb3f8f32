// Buffers, mappings, transfers and events.
#include <algorithm>
#include <random>
#include <span>
#include <thread>

#include "fixture.hpp"
#include "gate.hpp"

namespace offramp {
namespace {

using namespace std::chrono_literals;
using Memory = OnEveryDevice;

TEST_P(Memory, MappedArrayRoundTrips) {
  for (const std::size_t size : {0, 1, 1000, 3'000'001}) {
    auto numbers = make_sequence(size);
    const auto sent_before = get_report_counter(GetParam(), "bytes_to");
    const auto field = stream.map(numbers);
    stream.upload(field).wait();
    std::fill(numbers.begin(), numbers.end(), -1);
    stream.download(numbers).wait();
    EXPECT_EQ(numbers, make_sequence(size));
    EXPECT_EQ(get_report_counter(GetParam(), "bytes_to") - sent_before, size * sizeof(double));
  }
}

TEST_P(Memory, TransfersAreAsynchronousAndEventsTrackCompletion) {
  auto numbers = make_sequence(100'000);
  std::vector<double> downloaded(numbers.size());
  const auto buffer = stream.allocate<double>(numbers.size());
  Gate gate;
  stream.after(gate.opened_event);
  const Event sent = stream.copy(buffer, numbers);
  const Event received = stream.copy(downloaded, buffer);
  EXPECT_FALSE(sent.is_done());
  EXPECT_FALSE(received.wait_for(5ms));
  numbers[7] = -7;
  gate.open();
  EXPECT_TRUE(received.wait_for(60s));
  EXPECT_TRUE(sent.is_done());
  EXPECT_EQ(downloaded, numbers);
}

TEST_P(Memory, SubrangesShareMappingUntilLastBufferIsReleased) {
  auto numbers = make_sequence(100);
  const std::span middle{&numbers[10], 20};
  auto whole = stream.map(numbers);
  stream.upload(whole);
  const auto part = stream.map(middle);
  if (is_opencl() || GetParam() == "remote") {
    EXPECT_FAILS(OFFRAMP_UNSUPPORTED, "have no addresses", part.native());
  } else {
    EXPECT_EQ(part.native(), whole.native() + 10);
  }
  whole = {};
  EXPECT_EQ(read_buffer(stream, part), make_sequence(20, 10.0));
  numbers[99] = 0;
  stream.download(std::span{&numbers[99], 1}).wait();
  EXPECT_EQ(numbers[99], 99);
}

TEST_P(Memory, StridedCopiesMatchReferenceLoop) {
  std::mt19937 random{5};
  const auto draw_up_to = [&](std::size_t max_value) { return random() % (max_value + 1); };
  const Stream other{device(is_cpu() ? "cpu:1" : "cpu")};
  constexpr std::size_t size = 1000;
  const auto source = make_sequence<int>(size);
  const auto first = stream.allocate<int>(size);
  const auto second = stream.allocate<int>(size);
  const auto peer_buffer = other.allocate<int>(size);
  for (int trial = 0; trial < 200; ++trial) {
    const Block shape{1 + draw_up_to(4), 1 + draw_up_to(4), 0, 1 + draw_up_to(3)};
    const auto draw_padded_block = [&] {
      Block block = shape;
      block.line_stride = shape.length + draw_up_to(2);
      block.plane_stride = (block.line_stride * shape.lines) + draw_up_to(2);
      return std::pair{draw_up_to(500), block};
    };
    const auto [from, from_block] = draw_padded_block();
    const auto [to, to_block] = draw_padded_block();
    std::vector<int> actual(size);
    std::vector<int> expected(size);
    for (std::size_t i = 0; i < shape.length * shape.lines * shape.planes; ++i) {
      const auto get_offset = [&](const Block& block) {
        return (i % shape.length) + (i / shape.length % shape.lines * block.line_stride) +
               (i / shape.length / shape.lines * block.plane_stride);
      };
      expected[to + get_offset(to_block)] = source[from + get_offset(from_block)];
    }
    const auto draw_view = [&](const Buffer<int>& buffer) {
      const auto [start, block] = draw_padded_block();
      return buffer.block(start, block);
    };
    const View first_view = draw_view(first);
    const View peer_view = draw_view(peer_buffer);
    const View second_view = draw_view(second);
    const View last_view = draw_view(first);
    stream.copy(first_view, view(source).block(from, from_block));
    stream.copy(peer_view, first_view);
    stream.copy(second_view, peer_view);
    stream.copy(last_view, second_view);
    stream.copy(view(actual).block(to, to_block), last_view).wait();
    ASSERT_EQ(actual, expected) << "trial " << trial;
  }
}

TEST_P(Memory, LargeBufferCopiesBetweenDevicesOfSameBackend) {
  Device second;
  if (fails_with(OFFRAMP_UNAVAILABLE, "", [&] { second = device(GetParam() + ":1"); })) {
    GTEST_SKIP() << "device " << GetParam() << ":1 is unavailable";
  }
  const auto numbers = make_sequence(9'000'000);
  const auto source = stream.allocate<double>(numbers.size());
  const auto destination = second.allocate<double>(numbers.size());
  stream.copy(source, numbers);
  const Stream other{second};
  other.after(stream.copy(destination, source));
  EXPECT_TRUE(read_buffer(other, destination) == numbers);
}

TEST_P(Memory, ReleasedBufferIsNotReusedWhileInFlight) {
  const auto numbers = make_sequence(1000);
  const auto destination = stream.allocate<double>(1000);
  auto released = stream.allocate<double>(1000);
  stream.copy(released, numbers).wait();
  Gate gate;
  stream.after(gate.opened_event);
  stream.copy(destination, released);
  released = {};
  const std::vector<double> zeros(1000);
  const Stream other{test_device};
  other.copy(other.allocate<double>(1000), zeros).wait();
  gate.open();
  EXPECT_EQ(read_buffer(stream, destination), numbers);
}

TEST_P(Memory, BudgetTracksAllocatedBytes) {
  const offramp_device_info before = test_device.info();
  EXPECT_EQ(before.name, GetParam() + ":0");
  EXPECT_GT(before.total_bytes, before.safe_bytes);
  const auto buffer = test_device.allocate<char>(37 << 20);
  EXPECT_GE(test_device.info().held_bytes, 37U << 20);
  EXPECT_FAILS(OFFRAMP_OUT_OF_MEMORY, "cannot allocate 16.0 TiB",
               test_device.allocate<char>(1ULL << 44));
}

TEST_P(Memory, EventsOutliveTheirStream) {
  const auto one = test_device.allocate<int>(1);
  const auto other = test_device.allocate<int>(1);
  Gate gate;
  Event copied;
  {
    const Stream temporary{test_device};
    temporary.after(gate.opened_event);
    copied = temporary.copy(one, other);
  }
  EXPECT_FALSE(copied.is_done());
  gate.open();
  copied.wait();
}

TEST_P(Memory, StreamAndDeviceAreThreadSafe) {
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([&, thread] {
      const Stream private_stream{device(GetParam())};
      for (int round = 0; round < 100; ++round) {
        const Stream& selected = round % 2 == 0 ? stream : private_stream;
        const auto numbers = make_sequence<int>(1 + (round * 331), thread);
        const auto field = selected.map(numbers);
        const auto copy = selected.allocate<int>(numbers.size());
        selected.upload(field);
        selected.copy(copy, resident(numbers));
        ASSERT_EQ(read_buffer(selected, copy), numbers);
      }
    });
  }
}

TEST_P(Memory, InvalidRangesAndHandlesReturnSpecificErrors) {
  auto numbers = make_sequence(100);
  const std::span front{numbers.data(), 50};
  const std::span straddling{&numbers[40], 20};
  EXPECT_FAILS(OFFRAMP_NOT_MAPPED, "not mapped", stream.upload(numbers));
  auto field = stream.map(front);
  EXPECT_FAILS(OFFRAMP_NOT_MAPPED, "partly", stream.download(straddling));
  EXPECT_FAILS(OFFRAMP_NOT_MAPPED, "partly", (void)stream.map(numbers));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "beyond", field.section(40, 11));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "beyond", field.block(0, {2, SIZE_MAX, SIZE_MAX}));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "100 elements to 50", stream.copy(field, numbers));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "overlap",
               stream.copy(field.section(0, 9), field.section(8, 9)));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "overflow", stream.allocate<double>(SIZE_MAX / 4));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "overflow", stream.allocate<char>(SIZE_MAX - 7));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "unknown device", device("tpu"));

  const offramp_place host{.host = numbers.data()};
  const offramp_place out_of_range{.buffer = field.handle(), .offset = 399};
  const auto copy = [&](const offramp_place& to, std::size_t bytes, std::size_t lines) {
    check(offramp_copy(stream.handle(), &to, &host, bytes, lines, 1, nullptr));
  };
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "exceeds the buffer size of 400", copy(out_of_range, 2, 1));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "overflows", copy(out_of_range, 1ULL << 40, 1ULL << 40));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "neither 'to' nor 'from'", copy(host, 8, 1));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "not a stream", check(offramp_finish(field.handle())));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "invalid event", Event{{stream.handle(), 99}}.wait());
  stream.copy(field.block(0, {1, 5, 10}), field.block(9, {1, 5, 10})).wait();  // interleaved
  field = {};
  const auto successor = stream.allocate<double>(50);
  EXPECT_FAILS(OFFRAMP_RELEASED, "released", copy(out_of_range, 1, 1));
  EXPECT_FAILS(OFFRAMP_RELEASED, "released", check(offramp_release(out_of_range.buffer)));
  EXPECT_FAILS(OFFRAMP_NOT_MAPPED, "not mapped", stream.upload(front));
  stream.finish();
}

RUN_ON_EVERY_DEVICE(Memory);

}  // namespace
}  // namespace offramp
