// Converts fuzzer input to client messages and sends them to a real server session.
#pragma once

#include <cstring>
#include <span>
#include <thread>

#include "base/shared_memory.hpp"
#include "device/proxy/protocol.hpp"
#include "device/proxy/session.hpp"

namespace offramp {

/// Allocates buffers on the heap and accesses both ends of every array in a command, so a
/// sanitizer reports any command that the session should have rejected.
class MemoryTouchingDevice final : public Device, public Queue {
 public:
  DeviceInfo get_info() const override { return {}; }
  MemoryInfo query_memory() override { return {}; }
  std::optional<std::uint64_t> prepare(const Command& launch) override {
    return count_work(launch) > 1 ? 8 : 0;
  }

  std::unique_ptr<Buffer> allocate(std::uint64_t bytes, MemorySpace /*space*/) override {
    if (bytes > MiB)
      fail(ErrorCode::out_of_memory, "cannot allocate {} bytes: the limit is {}", bytes, MiB);
    return std::make_unique<HeapBuffer>(bytes);
  }

  std::unique_ptr<Queue> create_queue() override {
    return std::make_unique<MemoryTouchingDevice>();
  }
  bool wait(SequenceNumber /*sequence_number*/, Duration /*timeout*/) override { return true; }

  SequenceNumber submit(const Command& command) override {
    const auto touch_matrix = [](const Matrix& matrix, Shape shape, std::int64_t element_bytes) {
      if (!shape.empty())
        touch(matrix.start, matrix.leading_dimension * element_bytes, shape.rows * element_bytes,
              shape.columns);
    };
    std::visit(
        Overloaded{[](const Copy& copy) {
                     touch(copy.host, copy.host_pitch, copy.line_bytes, copy.line_count);
                     touch(copy.device, copy.device_pitch, copy.line_bytes, copy.line_count);
                   },
                   [&](const BlasCall& call) {
                     for (const Operand operand : all_operands) {
                       touch_matrix(call.get_matrix(operand), get_shape(call, operand),
                                    call.get_element_bytes());
                     }
                     if (call.workspace_bytes > 0)
                       touch(call.workspace, 0, call.workspace_bytes, 1);
                   },
                   [&](const LapackCall& call) {
                     for (const Argument array : data_arrays) {
                       touch_matrix(
                           {call[array].start,
                            has_leading_dimension(array) ? call[array].leading_dimension : 0},
                           get_array_access(call, array).get_extent(),
                           get_array_access(call, array).element_bytes);
                     }
                   },
                   [](const FftCommand& call) {
                     touch(call.input, 0, call.count * call.shape.get_stored_bytes(true), 1);
                     touch(call.output, 0, call.count * call.shape.get_stored_bytes(false), 1);
                   }},
        command);
    return ++submitted_;
  }

 private:
  class HeapBuffer final : public Buffer {
   public:
    explicit HeapBuffer(std::uint64_t bytes) : bytes_{std::make_unique<std::byte[]>(bytes)} {
      set_handle(Location::from_pointer(bytes_.get()).get_address(), bytes, 0);
    }
    std::byte* get_host_pointer() const override { return bytes_.get(); }

   private:
    std::unique_ptr<std::byte[]> bytes_;
  };

  static void touch(Location start, std::uint64_t pitch, std::uint64_t line_bytes,
                    std::uint64_t lines) {
    volatile std::byte* bytes = start.get_pointer();
    bytes[0] = bytes[(pitch * (lines - 1)) + line_bytes - 1];
  }

  SequenceNumber submitted_ = 0;
};

/// One valid command of each kind, on buffers 1 and 2.
inline std::array<Command, 4> make_valid_commands() {
  const Matrix matrix{{1, 64}, 4};
  LapackCall solve{.routine = {Family::gesv, Precision::d}, .n = 3, .nrhs = 2};
  solve.arrays.fill(matrix);
  return {Copy{Direction::upload, {1, 0}, 32, {2, 8}, 40, 24, 3},
          BlasCall{.routine = {Family::gemm, Precision::z},
                   .m = 3,
                   .n = 2,
                   .k = 4,
                   .a = matrix,
                   .b = matrix,
                   .c = matrix},
          solve, FftCommand{{FftKind::real_to_complex, true, 2, {3, 4}}, 2, {1, 0}, {2, 0}}};
}

/// input[0] selects a valid command, and each following 3 bytes (offset, value) mutate it. The
/// result is sent through a queue and in a request; the raw input then overwrites a last request.
/// Returns whether the queue accepted the command.
inline bool serve_hostile_client(std::span<const std::uint8_t> input) {
  using proxy::Request;
  if (input.empty()) return false;
  Request request{.kind = Request::Kind::prepare, .launch = make_valid_commands()[input[0] % 4]};
  auto* bytes = reinterpret_cast<std::uint8_t*>(&request.launch);
  for (std::size_t index = 1; index + 2 < input.size(); index += 3) {
    bytes[((input[index] << 8) + input[index + 1]) % sizeof(Command)] = input[index + 2];
  }

  MemoryTouchingDevice device;
  auto [client, server] = Socket::create_pair();
  const std::jthread session{[&, server_socket = std::move(server)] {
    proxy::serve_client([&]() -> Device& { return device; }, server_socket);
  }};
  const Socket socket = std::move(client);
  socket.receive<proxy::Reply>();
  const auto send_request = [&](const Request& message) {
    socket.send(message);
    return socket.receive<proxy::Reply>().value().attachment;
  };
  for (int buffer = 0; buffer < 2; ++buffer)
    send_request({.kind = Request::Kind::allocate, .bytes = 512});
  const SharedMemory memory{send_request({.kind = Request::Kind::create_queue})};
  auto& ring = memory.as<proxy::CommandRing>();
  std::memcpy(ring.get_slot(1).contents.data(), bytes, sizeof(Command));
  ring.get_slot(1).sequence_number = 1;
  ring.work_arrived.notify_all();
  ring.progressed.wait([&] { return ring.completed == 1 || ring.failed; });
  send_request(request);
  std::memcpy(static_cast<void*>(&request), input.data(), std::min(input.size(), sizeof request));
  send_request(request);
  return ring.completed == 1;
}

}  // namespace offramp
