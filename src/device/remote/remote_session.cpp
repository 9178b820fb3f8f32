#include "device/remote/remote_session.hpp"

#include "base/thread.hpp"
#include "device/proxy/client_resources.hpp"
#include "device/proxy/proxy_device.hpp"
#include "device/proxy/server_process.hpp"

namespace offramp::remote {
namespace {

// After a failure it still matches every send and receive that the client's rank has posted.
class RemoteDispatcher {
 public:
  RemoteDispatcher(const Channel& channel, Device& device, const proxy::BufferTable& buffers)
      : channel_{channel},
        device_{device},
        buffers_{buffers},
        queue_{device.create_queue()},
        thread_{start_thread("offramp-queue", [this] { run_loop(); })} {}

 private:
  void run_loop() {
    for (CommandMessage message; wait_for(channel_.receive(message)), !message.is_last;
         wait_for(channel_.send(error_))) {
      const auto* copy = std::get_if<Copy>(&message.command);
      proxy::SharedBuffers used_buffers;
      if (copy != nullptr && copy->direction != Direction::device_to_device) {
        run_copy(*copy, used_buffers);
      } else {
        try_run([&] {
          used_buffers = buffers_.translate(message.command);
          last_sequence_number_ = queue_->submit(message.command);
        });
      }
      try_run([&] { queue_->wait(last_sequence_number_, infinite_timeout); });
    }
  }

  void run_copy(Copy copy, proxy::SharedBuffers& used_buffers) {
    try_run([&] {
      Command device_side =
          Copy{Direction::device_to_device, copy.device,     copy.device_pitch, copy.device,
               copy.device_pitch,           copy.line_bytes, copy.line_count};
      used_buffers = buffers_.translate(device_side);
      copy.device = std::get<Copy>(device_side).device;
      if (used_buffers[0]->get_host_pointer() == nullptr && !staging_)
        staging_ = device_.allocate(2 * max_chunk_bytes, MemorySpace::host);
    });
    const CopyChunks chunks = split_copy(copy);
    const bool is_upload = copy.direction == Direction::upload;
    for (std::size_t i = 0; i < chunks.size(); ++i) {
      if (error_.failed) {
        discard_chunk(chunks[i], is_upload);
      } else if (std::byte* mapped = used_buffers[0]->get_host_pointer()) {
        transfer_chunk({mapped + copy.device.offset + chunks[i].get_offset(copy.device_pitch),
                        chunks[i].extent, copy.device_pitch},
                       is_upload);
      } else {
        is_upload ? upload_staged(copy, chunks, i) : download_staged(copy, chunks, i);
      }
    }
  }

  void discard_chunk(const CopyChunk& chunk, bool is_upload) {
    std::vector<std::byte> discarded(is_upload ? chunk.extent.get_bytes() : 0);
    transfer_chunk({discarded.data(), {discarded.size()}}, is_upload);
  }

  void transfer_chunk(StridedSpan span, bool is_upload) {
    wait_for(is_upload ? channel_.receive_bytes(span) : channel_.send_bytes(span));
  }

  // Double buffering: one staging slot is on the network while the other is on the bus.
  void upload_staged(const Copy& copy, const CopyChunks& chunks, std::size_t i) {
    wait_for(channel_.receive_bytes(get_staging_slot(chunks, i)));
    try_run([&] { queue_->wait(last_sequence_number_, infinite_timeout); });
    submit_staging_copy(copy, chunks, i);
  }

  void download_staged(const Copy& copy, const CopyChunks& chunks, std::size_t i) {
    if (i == 0) submit_staging_copy(copy, chunks, i);
    try_run([&] { queue_->wait(last_sequence_number_, infinite_timeout); });
    if (i + 1 < chunks.size()) submit_staging_copy(copy, chunks, i + 1);
    wait_for(channel_.send_bytes(get_staging_slot(chunks, i)));
  }

  StridedSpan get_staging_slot(const CopyChunks& chunks, std::size_t i) const {
    return {staging_->get_host_pointer() + (i % 2 * max_chunk_bytes),
            {chunks[i].extent.get_bytes()}};
  }

  void submit_staging_copy(const Copy& copy, const CopyChunks& chunks, std::size_t i) {
    const auto [line_bytes, lines] = chunks[i].extent;
    try_run([&] {
      last_sequence_number_ =
          queue_->submit(Copy{copy.direction, staging_->at(i % 2 * max_chunk_bytes), line_bytes,
                              copy.device.offset_by(chunks[i].get_offset(copy.device_pitch)),
                              copy.device_pitch, line_bytes, lines});
    });
  }

  template <class Work>
  void try_run(const Work& work) try {
    if (!error_.failed) work();
  } catch (const std::exception& error) {
    error_ = proxy::SerializedError::from_exception(error);
  }

  void wait_for(Transfer transfer) const { channel_.get_network().wait_until_done(transfer); }

  Channel channel_;
  Device& device_;
  const proxy::BufferTable& buffers_;
  std::unique_ptr<Buffer> staging_;
  std::unique_ptr<Queue> queue_;
  SequenceNumber last_sequence_number_ = 0;
  proxy::SerializedError error_;
  std::jthread thread_;
};

/// A GPU has one server for all clients, and a CPU worker has one client.
std::unique_ptr<Device> open_in_server(DeviceName name) {
  return open_proxy_device([&] {
    const CpuAllocation cores = CpuAllocation::get_for_this_process();
    auto server =
        name.get_backend().shares_host
            ? std::make_shared<ServerProcess>(name, cores)
            : std::make_shared<ServerProcess>(
                  name, cores,
                  fmt::format("offramp-{}-serve-{}-{}", ::geteuid(), ::getpid(), name.to_string()));
    auto [local, peer] = Socket::create_pair();
    server->add_client(peer);
    return Connection{std::move(local), std::move(server)};
  });
}

}  // namespace

void serve_remote_client(const Channel& channel, DeviceName name) {
  Network& network = channel.get_network();
  std::unique_ptr<Device> device;
  const auto create_queue = [&](const proxy::Request& request, const proxy::BufferTable& buffers) {
    const Channel queue_channel{network, channel.get_peer_rank(), static_cast<int>(request.id),
                                Route::to_client_rank};
    return proxy::ServedQueue{std::make_shared<RemoteDispatcher>(queue_channel, *device, buffers)};
  };
  std::optional<proxy::ClientResources> resources;
  for (RequestMessage message;
       network.wait_until_done(channel.receive(message)), !message.is_last;) {
    proxy::Reply reply;
    try {
      if (!device) resources.emplace(*(device = open_in_server(name)), create_queue);
      resources->handle_request(message.request, reply);
    } catch (const std::exception& error) {
      reply.error = proxy::SerializedError::from_exception(error);
    }
    network.wait_until_done(channel.send(reply));
  }
}

}  // namespace offramp::remote
