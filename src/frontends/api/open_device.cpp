#include "frontends/api/open_device.hpp"

namespace offramp::api {

OpenDevice::OpenDevice(DeviceName device_name, std::unique_ptr<Device> device, ContextLimits limits,
                       ProcessResources& resources, DeviceCounters& counters)
    : name{device_name},
      context{std::move(device), limits, resources, counters},
      kernels{context.get_device(), [this] { drain(); }} {}

bool OpenDevice::is_lost() try {
  context.get_device().query_memory();
  return false;
} catch (const Error& error) {
  return error.get_code() == ErrorCode::device_lost;
}

std::uint64_t OpenDevice::get_empty_string() {
  std::call_once(empty_string_once_, [&] {
    empty_string_ = arena.allocate(1);
    helper_stream.upload(empty_string_->get_region(), "", 0, {1}).wait();
  });
  return empty_string_->get_address();
}

void OpenDevice::for_each_stream(const std::function<void(Stream&)>& visit) {
  const std::lock_guard lock{mutex_};
  for (Stream* stream : streams_) visit(*stream);
}

void OpenDevice::record_file_work(std::uint64_t stream_id, const Event& done) {
  const std::lock_guard lock{mutex_};
  Event& last = last_file_work_[stream_id];
  if (done.get_step() > last.get_step()) last = done;
}

void OpenDevice::wait_for_file_work() {
  std::unique_lock lock{mutex_};
  const auto pending = last_file_work_;
  lock.unlock();
  for (const auto& [stream_id, done] : pending) done.wait_for_host_work();
}

void OpenDevice::drain() {
  std::vector<Event> last_events;
  for_each_stream(
      [&](Stream& stream) { last_events.push_back(stream.get_tail().get_last_event()); });
  for (const Event& end : last_events) end.wait_for_end();
}

OpenStream::OpenStream(std::shared_ptr<OpenDevice> owner) : device{std::move(owner)} {
  const std::lock_guard lock{device->mutex_};
  device->streams_.push_back(&stream);
}

OpenStream::~OpenStream() {
  const std::lock_guard lock{device->mutex_};
  device->streams_.remove(&stream);
  device->last_file_work_.erase(stream.get_tail().get_stream_id());
}

const Buffer& OpenStream::get_mailbox() {
  const std::lock_guard lock{mutex_};
  if (!mailbox_)
    mailbox_ = device->context.get_pinned_pool().acquire_persistent_block(sizeof(abi::Mailbox));
  return *mailbox_;
}

void OpenStream::record_host_work(const Event& event) {
  const std::lock_guard lock{mutex_};
  last_host_work_ = std::max(last_host_work_.load(), event.get_step());
}

void OpenStream::wait_for_host_work() const {
  stream.get_tail().get_last_event().get_event_at(last_host_work_).wait_for_host_work();
}

}  // namespace offramp::api
