// Entry points for devices, streams and events.
#include <cmath>

#include "base/thread.hpp"
#include "frontends/api/runtime.hpp"

using namespace offramp;
using namespace offramp::api;

namespace {

template <std::size_t Size>
void copy_string(char (&field)[Size], std::string_view text) {
  field[text.copy(field, Size - 1)] = '\0';
}

/// Device-only work continues, and the stream is destroyed after it.
void release_stream(Runtime& runtime, offramp_stream handle, std::shared_ptr<OpenStream> open) {
  open->wait_for_host_work();
  const bool has_ended = open->stream.get_tail().get_last_event().has_ended();
  auto retire_stream = [&runtime, handle, open = std::move(open)] {
    runtime.handles.retire_stream(handle);
    open->device->arena.reclaim();
  };
  has_ended ? retire_stream() : start_thread("offramp-release", std::move(retire_stream)).detach();
}

void release_buffer(OpenBuffer buffer) {
  const bool is_last = buffer.mapped == nullptr || buffer.device->mappings.unmap(buffer.mapped);
  if (is_last && buffer.range.allocation) buffer.range.allocation->wait_for_transfers();
  buffer.range = {};
  buffer.device->arena.reclaim();
}

/// A failed stream skips its steps, so the destructor also invokes the callback.
struct Notification {
  ~Notification() { invoke(); }
  void invoke() {
    if (function == nullptr) return;
    const offramp_status status = catch_as_status([&](Runtime&) { earlier_work.wait(); });
    std::exchange(function, nullptr)(data, status);
  }

  void (*function)(void*, offramp_status);
  void* data;
  Event earlier_work;
};

}  // namespace

offramp_status offramp_open(const char* name, offramp_device* device) {
  return catch_as_status([&](Runtime& runtime) {
    offramp_device& handle = require_non_null(device, "device");
    handle = runtime.handles.add(runtime.open(name != nullptr ? name : ""));
  });
}

offramp_status offramp_open_worker(int number, const char* const* variables,
                                   offramp_device* device) {
  return catch_as_status([&](Runtime& runtime) {
    offramp_device& handle = require_non_null(device, "device");
    std::vector<std::string> environment;
    for (const auto* next = &require_non_null(variables, "variables"); *next != nullptr; ++next)
      environment.emplace_back(*next);
    handle = runtime.handles.add(runtime.open(fmt::format("cpu:{}", number), &environment));
  });
}

offramp_status offramp_query(offramp_handle owner, offramp_device_info* info) {
  return catch_as_status([&](Runtime& runtime) {
    offramp_device_info& output = require_non_null(info, "info");
    const auto device = runtime.handles.get_device(owner);
    device->arena.reclaim();
    Pool& pool = device->context.get_device_pool();
    const PoolState state = pool.read_state();
    copy_string(output.name, device->name.to_string());
    copy_string(output.description, device->context.get_info().description.view());
    output.total_bytes = state.total_bytes;
    output.safe_bytes = state.safe_bytes;
    output.held_bytes = pool.get_held_bytes();
    output.cap_bytes = pool.get_job_limit();
  });
}

offramp_status offramp_create_stream(offramp_handle owner, offramp_stream* stream) {
  return catch_as_status([&](Runtime& runtime) {
    offramp_stream& handle = require_non_null(stream, "stream");
    handle = runtime.handles.add(std::make_shared<OpenStream>(runtime.handles.get_device(owner)));
  });
}

offramp_status offramp_release(offramp_handle handle) {
  if (handle == 0) return OFFRAMP_OK;
  return catch_as_status([&](Runtime& runtime) {
    if (runtime.handles.is_inherited(handle)) return;  // destructors run in a forked child too
    Object object = runtime.handles.remove(handle);
    if (auto* buffer = std::get_if<OpenBuffer>(&object)) release_buffer(std::move(*buffer));
    if (auto* stream = std::get_if<std::shared_ptr<OpenStream>>(&object)) {
      release_stream(runtime, handle, std::move(*stream));
    }
  });
}

offramp_status offramp_record(offramp_stream stream, offramp_event* event) {
  return catch_as_status([&](Runtime& runtime) {
    set_event(&require_non_null(event, "event"), stream,
              runtime.handles.get_stream(stream)->stream.record().get_step());
  });
}

offramp_status offramp_wait(offramp_event event, double seconds) {
  bool is_done = true;
  const offramp_status status = catch_as_status([&](Runtime& runtime) {
    if (std::isnan(seconds)) fail(ErrorCode::bad_argument, "invalid timeout: seconds is NaN");
    const std::chrono::duration<double> timeout{seconds};
    is_done = runtime.handles.get_event(event).wait(
        seconds < 0 || timeout > infinite_timeout ? infinite_timeout
                                                  : std::chrono::duration_cast<Duration>(timeout));
  });
  return is_done ? status : set_last_error(OFFRAMP_TIMEOUT, "timed out before the work completed");
}

offramp_status offramp_finish(offramp_stream stream) {
  return catch_as_status([&](Runtime& runtime) {
    const auto open = runtime.handles.get_stream(stream);
    open->stream.record().wait();
    open->device->arena.reclaim();
  });
}

offramp_status offramp_after(offramp_stream stream, offramp_event event) {
  return catch_as_status([&](Runtime& runtime) {
    runtime.handles.get_stream(stream)->stream.wait_for(runtime.handles.get_event(event));
  });
}

offramp_status offramp_notify(offramp_stream stream, void (*function)(void*, offramp_status),
                              void* data) {
  return catch_as_status([&](Runtime& runtime) {
    const auto open = runtime.handles.get_stream(stream);
    std::shared_ptr<Notification> notification{
        new Notification{&require_non_null(function, "function"), data, open->stream.record()}};
    open->record_host_work(open->stream.enqueue_host_task(
        [callback = std::move(notification)] { callback->invoke(); }));
  });
}

offramp_status offramp_native_stream(offramp_stream stream, void** native) {
  return catch_as_status([&](Runtime& runtime) {
    const auto open = runtime.handles.get_stream(stream);
    void* queue = open->stream.get_native_handle();
    if (queue == nullptr)
      fail(ErrorCode::unsupported, "{} has no native stream", open->device->name.to_string());
    require_non_null(native, "native") = queue;
  });
}

offramp_status offramp_report(const char** json) {
  return catch_as_status([&](Runtime& runtime) {
    static thread_local std::string text;
    require_non_null(json, "json") = (text = runtime.job.format_report()).c_str();
  });
}
