#include "objects.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <deque>
#include <map>
#include <string_view>
#include <vector>

namespace offramp::python {
namespace {

struct RetainedObjects {
  std::uint64_t step;
  nb::object objects;
};

// One queue per stream, in completion order. Guarded by the GIL.
auto& in_flight = *new std::map<offramp_stream, std::deque<RetainedObjects>>;

using Clock = std::chrono::steady_clock;

thread_local Clock::duration total_wait_time;

struct WaitTimer {
  ~WaitTimer() { total_wait_time += Clock::now() - start; }
  Clock::time_point start = Clock::now();
};

}  // namespace

void raise_error(offramp_status status) {
  const std::string text = offramp_error();
  const nb::object message =
      nb::steal(PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "replace"));
  const nb::object type =
      nb::module_::import_("offramp._errors").attr("BY_STATUS")[nb::int_(+status)];
  PyErr_SetObject(type.ptr(), message.ptr());
  throw nb::python_error{};
}

Handle::~Handle() {
  if (id == 0) return;
  const nb::gil_scoped_release released;
  offramp_release(id);
}

bool Event::wait(double seconds) const {
  constexpr double signal_poll_interval = 0.05;
  const WaitTimer timer;
  for (bool is_last = false; !is_last; seconds -= signal_poll_interval) {
    is_last = !(seconds > signal_poll_interval);
    bool is_done = true;
    try {
      call_without_gil([&] {
        const offramp_status status =
            offramp_wait(raw, std::clamp(seconds, 0.0, signal_poll_interval));
        is_done = status != OFFRAMP_TIMEOUT;
        return is_done ? status : OFFRAMP_OK;
      });
    } catch (...) {
      release_finished();
      throw;
    }
    if (is_done) return release_finished(), true;
    if (PyErr_CheckSignals() != 0) throw nb::python_error{};
  }
  return false;
}

double get_wait_seconds() { return std::chrono::duration<double>(total_wait_time).count(); }

Buffer::Buffer(nb::handle base, std::size_t view_offset, std::size_t view_bytes)
    : bytes{view_bytes} {
  const auto& source = nb::cast<const Buffer&>(base);
  id = source.id;
  type = source.type;
  offset = source.offset + view_offset;
  root_ = source.root_;
  root_object_ = source.root_object_ ? source.root_object_ : nb::borrow(base);
}

Buffer::~Buffer() {
  if (root_object_) id = 0;
}

void Buffer::order_use(const Stream& stream) {
  // Copies, because another thread may record a use while the GIL is released.
  const Event last = stream.is_default ? root_->last_use_ : root_->last_default_use_;
  if (last.raw.stream == 0 || last.raw.stream == stream.id) return;
  if (stream.is_default) {
    last.wait(HUGE_VAL);  // here, so that another stream's failure cannot fail the default stream
  } else if (offramp_wait(last.raw, 0) == OFFRAMP_OK) {
    root_->last_default_use_ = {};
  } else {
    call_without_gil([&] { return offramp_after(stream.id, last.raw); });
  }
}

void Buffer::record_use(const Stream& stream, const Event& event) {
  root_->last_use_ = event;
  if (stream.is_default) root_->last_default_use_ = event;
}

void retain_until(const Event& event, nb::object objects) {
  in_flight[event.raw.stream].push_back({event.raw.step, std::move(objects)});
  release_finished();
}

void release_finished() {
  std::vector<nb::object> released_objects;  // destroyed last: destructors may reenter
  for (auto entry = in_flight.begin(); entry != in_flight.end();) {
    auto& [stream, retained] = *entry;
    for (; !retained.empty() && offramp_wait({stream, retained.front().step}, 0) != OFFRAMP_TIMEOUT;
         retained.pop_front()) {
      released_objects.push_back(std::move(retained.front().objects));
    }
    entry = retained.empty() ? in_flight.erase(entry) : std::next(entry);
  }
}

}  // namespace offramp::python
