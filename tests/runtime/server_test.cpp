// Tests that a server isolates its clients and survives malformed input.
#include <sys/socket.h>

#include "device/proxy/pooled_device.hpp"
#include "device/proxy/proxy_device.hpp"
#include "device/proxy/server_process.hpp"
#include "fuzz/session_input.hpp"
#include "runtime/fixture.hpp"

namespace offramp {
namespace {

TEST(Session, RunsValidCommandsAndSurvivesCorruptedOnes) {
  std::mt19937 random{13};
  int accepted_count = 0;
  constexpr int trial_count = 600;
  for (int trial = 0; trial < trial_count; ++trial) {
    std::vector<std::uint8_t> input(trial < 4 ? 1 : 1 + (3 * (random() % 12)), trial);
    for (std::uint8_t& byte : std::span{input}.subspan(1)) byte = random() % 2 == 0 ? random() : 0;
    const bool is_accepted = serve_hostile_client(input);
    EXPECT_TRUE(is_accepted || trial >= 4);
    accepted_count += is_accepted ? 1 : 0;
  }
  EXPECT_LT(accepted_count, trial_count * 9 / 10);
}

class SharedServer : public OnEveryDevice {
 protected:
  void SetUp() override {
    if (GetParam().get_backend().name == "cpu") GTEST_SKIP() << "a CPU worker has one client";
    if (GetParam().get_backend().name == "remote") GTEST_SKIP() << "its server is on another node";
  }

  Connection connect() const {
    auto server =
        std::make_shared<ServerProcess>(GetParam(), CpuAllocation::get_for_this_process(), name_);
    auto [local, peer] = Socket::create_pair();
    server->add_client(peer);
    return {std::move(local), std::move(server)};
  }

  std::unique_ptr<Device> open_device() const {
    return open_proxy_device([&] { return connect(); });
  }

 private:
  std::string name_ = fmt::format("offramp-test-{}", ::getpid());
};

TEST_P(SharedServer, ClientCannotAccessBufferOfOtherClient) {
  const auto owner = open_device();
  const auto other_client = open_device();
  const auto pinned = other_client->allocate(64, MemorySpace::host);
  std::vector<std::unique_ptr<Buffer>> owner_buffers(4);
  for (auto& buffer : owner_buffers) buffer = owner->allocate(64, MemorySpace::device);
  const auto queue = other_client->create_queue();
  const SequenceNumber foreign_copy = queue->submit(
      Copy::make_contiguous(Direction::download, pinned->at(0), owner_buffers.back()->at(0), 64));
  EXPECT_EQ(catch_error_code([&] { queue->wait(foreign_copy, infinite_timeout); }),
            ErrorCode::bad_argument);
}

TEST_P(SharedServer, MalformedMessageClosesOnlyItsConnection) {
  const auto valid_client = open_device();
  for (const std::size_t size :
       {std::size_t{3}, sizeof(proxy::Request) - 1, sizeof(proxy::Request) + 1}) {
    const Connection invalid_client = connect();
    ASSERT_TRUE(invalid_client.socket.receive<proxy::Reply>());
    ASSERT_EQ(::send(invalid_client.socket.get_fd(), make_random_bytes(size, 1).data(), size, 0),
              size);
    EXPECT_FALSE(invalid_client.socket.receive<proxy::Reply>());
  }
  EXPECT_EQ(valid_client->allocate(64, MemorySpace::device)->size(), 64);
}

TEST_P(SharedServer, BufferThatOneClientReleasesServesTheNext) {
  const auto device = proxy::add_memory_pool(
      GetParam().get_backend().open_device(GetParam().ordinal, DeviceUsage::math));
  if (device->get_info().uses_host_memory) GTEST_SKIP() << "it has no pool";
  const auto pinned = device->allocate(64, MemorySpace::host);
  const auto queue = device->create_queue();
  const auto copy = [&](Direction direction, const Buffer& buffer) {
    queue->wait(queue->submit(Copy::make_contiguous(direction, pinned->at(0), buffer.at(0), 64)),
                infinite_timeout);
  };
  const auto contents = make_random_bytes(64, 1);
  bool is_reused = false;
  for (int attempt = 0; attempt < 20 && !is_reused;
       ++attempt) {  // it expires if this thread stalls
    std::ranges::copy(contents, pinned->get_host_pointer());
    copy(Direction::upload, *device->allocate(MiB, MemorySpace::device));
    copy(Direction::download, *device->allocate(MiB, MemorySpace::device));
    is_reused = std::ranges::equal(contents, std::span{pinned->get_host_pointer(), 64});
  }
  EXPECT_TRUE(is_reused);
}

RUN_ON_EVERY_DEVICE(SharedServer);

}  // namespace
}  // namespace offramp
