// Tests the behavior required of every device, through streams as the rest of Offramp uses it.

#include <array>
#include <cstring>
#include <thread>

#include "runtime/fixture.hpp"

namespace offramp {
namespace {

using namespace std::chrono_literals;

class Conformance : public OnEveryDevice {
 protected:
  // A small staging ring, so that medium-size transfers wrap around it many times.
  DeviceFixture fixture{GetParam(), {.host_bytes = 24 * MiB}};
  Context& context = fixture.get_context();
  Device& device = context.get_device();
};

/// Returns c += a * b on the first three doubles of `buffer`.
BlasCall make_multiply_add(const Buffer& buffer) {
  BlasCall call = make_square_call({Family::gemm, Precision::d}, 1, buffer.at(0));
  call.beta = one;
  return call;
}

/// Suspends the server with SIGSTOP for the lifetime of this object.
class ServerSuspension {
 public:
  explicit ServerSuspension(const DeviceFixture& fixture) : server_{fixture.server} {
    fixture.signal_server(SIGSTOP);
  }
  ServerSuspension(const ServerSuspension&) = delete;
  ServerSuspension& operator=(const ServerSuspension&) = delete;
  ~ServerSuspension() { ::kill(server_, SIGCONT); }

 private:
  pid_t server_;
};

TEST_P(Conformance, ReportsDescriptionAndMemory) {
  EXPECT_FALSE(device.get_info().description.view().empty());
  const MemoryInfo memory = device.query_memory();
  EXPECT_GT(memory.available, 0);
  EXPECT_LE(memory.available, memory.total);
}

TEST_P(Conformance, HostBuffersAreMapped) {
  const auto buffer = device.allocate(100, MemorySpace::host);
  ASSERT_NE(buffer->get_host_pointer(), nullptr);
  EXPECT_EQ(buffer->size(), 100);
}

TEST_P(Conformance, OversizedAllocationFailsAndDeviceRemainsUsable) {
  const std::uint64_t excessive_bytes = device.query_memory().total * 2;
  EXPECT_EQ(catch_error_code([&] { device.allocate(excessive_bytes, MemorySpace::device); }),
            ErrorCode::out_of_memory);
  EXPECT_EQ(catch_error_code([&] { device.allocate(MiB, MemorySpace::device); }), std::nullopt);
}

TEST_P(Conformance, TriangleRoundTripWritesNothingElse) {
  Stream stream{context};
  const auto buffer = device.allocate(20 * MiB, MemorySpace::device);
  for (const auto& [rows, columns] :
       {std::pair{1, 1}, {37, 5}, {900, 700}, {700, 900}, {200'000, 3}}) {
    for (const bool is_lower : {false, true}) {
      const Extent extent{rows * 16UL, static_cast<std::uint64_t>(columns)};
      const std::vector<std::byte> source = make_random_bytes(extent.get_bytes(), rows);
      std::vector<std::byte> actual(source.size());
      const Region region{*buffer, 0, extent.line_bytes + 32};
      stream.upload(region, source.data(), extent.line_bytes, extent, {16, is_lower});
      stream.download(actual.data(), extent.line_bytes, region, extent, {16, is_lower}).wait();
      std::vector<std::byte> expected(source.size());
      for (std::int64_t j = 0; j < columns; ++j) {
        const std::int64_t first = is_lower ? std::min<std::int64_t>(j, rows) : 0;
        const std::int64_t end = is_lower ? rows : std::min<std::int64_t>(j + 1, rows);
        std::copy_n(source.begin() + (16 * (first + (j * rows))), 16 * (end - first),
                    expected.begin() + (16 * (first + (j * rows))));
      }
      EXPECT_TRUE(actual == expected) << rows << " by " << columns << ' ' << is_lower;
    }
  }
}

TEST_P(Conformance, WaitOnDeviceOrdersTwoStreams) {
  std::array<Stream, 2> streams{Stream{context}, Stream{context}};
  const auto buffer = device.allocate(MiB, MemorySpace::device);
  std::array<double, 3> values{1, 1, 0};
  Event last = streams[1].upload({*buffer}, values.data(), 0, {sizeof values});
  // The steps do not commute.
  double expected = 0;
  for (int round = 0; round < 300; ++round) {
    BlasCall step = make_multiply_add(*buffer);
    step.beta = {round % 2 == 0 ? -1.0 : 1.0};
    step.alpha = {static_cast<double>(round)};
    expected = (step.beta.real * expected) + round;
    streams[round % 2].wait_on_device(last);
    last = streams[round % 2].submit(step);
  }
  streams[1].download(values.data(), 0, {*buffer}, {sizeof values}).wait();
  EXPECT_EQ(values[2], expected);
}

TEST_P(Conformance, StridedRoundTripPreservesDataAndGaps) {
  std::mt19937 random{1};
  Stream stream{context};
  const auto buffer = device.allocate(20 * MiB, MemorySpace::device);
  const std::array<Extent, 8> extents{{{1, 1},
                                       {7, 3},
                                       {8, 50'000},
                                       {4097, 33},
                                       {100'003, 150},
                                       {3 * MiB + 5, 5},
                                       {17 * MiB, 1},
                                       {0, 4}}};
  for (const Extent extent : extents) {
    const std::uint64_t source_pitch = extent.line_bytes + (random() % 3 * 5);
    const std::uint64_t target_pitch = extent.line_bytes + (random() % 3 * 9);
    const Region region{*buffer, random() % 100, extent.line_bytes + (random() % 2 * 24)};
    const auto source = make_random_bytes((source_pitch * extent.line_count) + 1, random());
    auto target = make_random_bytes((target_pitch * extent.line_count) + 1, random());
    auto expected = target;
    for (std::uint64_t line = 0; line < extent.line_count; ++line) {
      std::memcpy(&expected[line * target_pitch], &source[line * source_pitch], extent.line_bytes);
    }
    stream.upload(region, source.data(), source_pitch, extent);
    stream.download(target.data(), target_pitch, region, extent).wait();
    EXPECT_TRUE(target == expected) << extent.line_count << " lines of " << extent.line_bytes;
  }
}

TEST_P(Conformance, CopiesBetweenPinnedAndDeviceBuffers) {
  Stream stream{context};
  const auto pinned = device.allocate(2000, MemorySpace::host);
  const auto buffer = device.allocate(2000, MemorySpace::device);
  const auto bytes = make_random_bytes(1000, 2);
  std::ranges::copy(bytes, pinned->get_host_pointer());
  stream.submit(Copy{Direction::upload, pinned->at(0), 100, buffer->at(8), 128, 100, 10});
  stream.submit(Copy{Direction::download, pinned->at(1000), 100, buffer->at(8), 128, 100, 10})
      .wait();
  EXPECT_EQ(std::memcmp(pinned->get_host_pointer() + 1000, bytes.data(), 1000), 0);
}

TEST_P(Conformance, LongQueueRunsInOrder) {
  Stream stream{context};
  const auto buffer = device.allocate(24, MemorySpace::device);
  std::array values{2.0, 3.0, 0.0};
  const Event first = stream.upload({*buffer}, values.data(), 0, {24});
  for (int i = 0; i < 1000; ++i) stream.submit(make_multiply_add(*buffer));
  stream.download(values.data(), 0, {*buffer}, {24}).wait();
  EXPECT_EQ(values[2], 6000);
  EXPECT_TRUE(first.wait(0s));
  EXPECT_EQ(fixture.counters->kernel_count, 1000);
}

TEST_P(Conformance, SubmitDoesNotBlockOnDevice) {
  Stream stream{context};
  const auto buffer = device.allocate(32 * MiB, MemorySpace::device);
  auto bytes = std::vector<std::byte>(32 * MiB);
  stream.upload({*buffer}, bytes.data(), 0, {24}).wait();
  Event last;
  {
    const ServerSuspension suspension{fixture};  // a blocking call would never return
    for (int i = 0; i < 500; ++i) stream.submit(make_multiply_add(*buffer));
    stream.upload({*buffer}, bytes.data(), 0, {bytes.size()});
    last = stream.download(bytes.data(), 0, {*buffer}, {bytes.size()});
    EXPECT_FALSE(last.wait(0s));
    EXPECT_FALSE(last.wait(20ms));
  }
  EXPECT_TRUE(last.wait());
}

TEST_P(Conformance, EventsOrderWorkAcrossStreams) {
  Stream sender{context};
  Stream worker{context};
  const auto buffer = device.allocate(24, MemorySpace::device);
  std::array<std::array<double, 3>, 200> values{};
  Event done;
  for (double factor = 0; auto& triple : values) {
    triple = {++factor, 2, 1};
    sender.wait_for(done);
    worker.wait_for(sender.upload({*buffer}, triple.data(), 0, {24}));
    worker.submit(make_multiply_add(*buffer));
    done = worker.download(triple.data(), 0, {*buffer}, {24});
  }
  done.wait();
  for (const auto& triple : values) EXPECT_EQ(triple[2], (2 * triple[0]) + 1);
}

TEST_P(Conformance, MoreStreamsThanStagingSlotsRunConcurrently) {
  std::vector<std::jthread> threads;
  threads.reserve(StagingRing::slot_count + 2);
  for (unsigned seed = 0; seed < StagingRing::slot_count + 2; ++seed) {
    threads.emplace_back([&, seed] {
      Stream stream{context};
      const auto sent = make_random_bytes(3 * MiB, seed);
      std::vector<std::byte> received(sent.size());
      const auto buffer = device.allocate(sent.size(), MemorySpace::device);
      stream.upload({*buffer}, sent.data(), 0, {sent.size()});
      stream.download(received.data(), 0, {*buffer}, {sent.size()}).wait();
      EXPECT_TRUE(received == sent);
    });
  }
}

TEST_P(Conformance, InvalidArgumentsFailAtSubmissionAndStreamRemainsUsable) {
  Stream stream{context};
  const auto buffer = device.allocate(24, MemorySpace::device);
  std::array<double, 4> values{};
  BlasCall too_large = make_multiply_add(*buffer);
  too_large.n = 2;
  BlasCall invalid = make_multiply_add(*buffer);
  invalid.trans_a = static_cast<Transpose>('?');
  const std::array<std::function<void()>, 6> invalid_calls{
      [&] { stream.upload({*buffer}, values.data(), 0, {32}); },
      [&] { stream.upload({*buffer, ~std::uint64_t{0}}, values.data(), 0, {8}); },
      [&] { stream.upload({*buffer, 0, 4}, values.data(), 8, {8, 2}); },
      [&] { stream.download(nullptr, 0, {*buffer}, {8}); },
      [&] { stream.submit(too_large); },
      [&] { stream.submit(invalid); }};
  for (const auto& invalid_call : invalid_calls)
    EXPECT_EQ(catch_error_code(invalid_call), ErrorCode::bad_argument);
  EXPECT_TRUE(stream.upload({*buffer}, values.data(), 0, {24}).wait());
}

TEST_P(Conformance, StreamErrorPersistsAndSkipsDependentWork) {
  Stream failing{context};
  Stream dependent{context};
  Stream independent{context};
  const auto buffer = device.allocate(24, MemorySpace::device);
  const Command on_freed_buffer = make_multiply_add(*device.allocate(24, MemorySpace::device));
  std::array values{1.0, 2.0, 3.0};
  failing.upload({*buffer}, values.data(), 0, {24});
  const Event failed = failing.submit(on_freed_buffer);
  Event after;
  for (int i = 0; i < 300; ++i) after = failing.submit(make_multiply_add(*buffer));
  dependent.wait_for(failed);
  double untouched = -1;
  const Event skipped = dependent.download(&untouched, 0, {*buffer}, {8});

  for (const Event& event : {after, failed, skipped}) {
    EXPECT_EQ(catch_error_code([&] { event.wait(); }), ErrorCode::bad_argument);
  }
  EXPECT_EQ(untouched, -1);
  independent.download(values.data(), 0, {*buffer}, {24}).wait();
  EXPECT_EQ(values[2], 3);
}

TEST_P(Conformance, HostTaskReleasesCapturesBeforeEventEnds) {
  Stream stream{context};
  for (const char* state : {"working", "failed"}) {
    std::atomic<bool> is_released = false;
    const auto release_slowly = [&](void*) {
      std::this_thread::sleep_for(10ms);
      is_released = true;
    };
    const Event done =
        stream.enqueue_host_task([held = std::shared_ptr<void>{nullptr, release_slowly}] {
          fail(ErrorCode::failed, "injected failure");
        });
    while (!done.has_ended()) std::this_thread::yield();
    EXPECT_TRUE(is_released) << state;
    stream.enqueue_host_task([] {}).wait_for_end();
  }
}

TEST_P(Conformance, ServerExitWakesAllWaiters) {
  Stream stream{context};
  const auto buffer = device.allocate(24, MemorySpace::device);
  const ServerSuspension suspension{fixture};
  const Event event = stream.submit(make_multiply_add(*buffer));
  std::vector<std::jthread> waiters;
  waiters.reserve(3);
  for (int i = 0; i < 3; ++i) {
    waiters.emplace_back(
        [&] { EXPECT_EQ(catch_error_code([&] { event.wait(); }), ErrorCode::device_lost); });
  }
  fixture.signal_server();
  waiters.clear();
  EXPECT_EQ(catch_error_code([&] { device.allocate(8, MemorySpace::device); }),
            ErrorCode::device_lost);
}

TEST_P(Conformance, PoolReusesBlocksWithinLimit) {
  Budget budget{fixture.resources.memory_usage,
                device,
                MemorySpace::device,
                {0, 10 * MiB},
                &fixture.counters->peak_bytes};
  Pool pool{budget, unlimited};
  // A pool frees its idle blocks while another process waits for memory, as a parallel test may.
  const auto reuses_block = [&] {
    const std::uint64_t first = pool.acquire_block(3 * MiB)->at(0).buffer;
    const Pool::Block second = pool.acquire_block(2 * MiB);
    return second->at(0).buffer == first && second->size() >= 3 * MiB;
  };
  for (const Stopwatch stopwatch; !reuses_block();) ASSERT_LT(stopwatch.get_seconds(), 30);
  EXPECT_EQ(catch_error_code([&] { pool.acquire_block(11 * MiB); }), ErrorCode::out_of_memory);

  std::vector<std::jthread> threads;
  for (std::uint64_t size = 3 * MiB; size <= 9 * MiB; size += 2 * MiB) {
    threads.emplace_back([&, size] {
      for (int i = 0; i < 5; ++i) EXPECT_GE(pool.acquire_block(size)->size(), size);
    });
  }
  threads.clear();
  EXPECT_GE(fixture.counters->peak_bytes, 9 * MiB);
  EXPECT_LE(fixture.counters->peak_bytes, 10 * MiB);
}

TEST_P(Conformance, IdlePoolFreesMemoryUnderSharedLimit) {
  const JobMemoryLimit memory_limit{static_cast<std::uint64_t>(::getpid()), 8 * MiB};
  Budget first{fixture.resources.memory_usage, device, MemorySpace::device, memory_limit,
               &fixture.counters->peak_bytes};
  Budget second{fixture.resources.memory_usage, device, MemorySpace::device, memory_limit,
                &fixture.counters->peak_bytes};
  Pool idle{first, unlimited};
  Pool requesting{second, unlimited};
  idle.acquire_block(8 * MiB);
  EXPECT_EQ(requesting.acquire_block(8 * MiB)->size(), 8 * MiB);
  EXPECT_EQ(fixture.counters->peak_bytes, 8 * MiB);
}

RUN_ON_EVERY_DEVICE(Conformance);

}  // namespace
}  // namespace offramp
