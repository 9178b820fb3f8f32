// Python wrappers of the C interface's objects. Calls that may block release the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <offramp/offramp.h>

#include <cstdint>
#include <utility>

namespace offramp::python {

namespace nb = nanobind;

/// Raises the package's exception for `status`.
[[noreturn]] void raise_error(offramp_status status);

template <class Call>
void call_without_gil(const Call& call) {
  offramp_status status = OFFRAMP_OK;
  {
    const nb::gil_scoped_release released;
    status = call();
  }
  if (status != OFFRAMP_OK) raise_error(status);
}

struct Handle {
  explicit Handle(offramp_handle owned = 0) : id{owned} {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle();

  offramp_handle id;
};

struct Event {
  /// Returns false on timeout. Runs signal handlers while waiting, so Ctrl-C works.
  bool wait(double seconds) const;

  offramp_event raw{};
};

struct Stream : Handle {
  /// A device's default stream, which runs the operators of arrays.
  bool is_default = false;
};

/// Device memory, or a view of a range of it.
class Buffer : public Handle {
 public:
  Buffer(offramp_buffer owned, std::int32_t element_type) : Handle{owned}, type{element_type} {}
  Buffer(nb::handle base, std::size_t view_offset, std::size_t view_bytes);
  ~Buffer();

  const Event& get_last_use() const { return root_->last_use_; }

  /// Call before queuing work. It orders a default stream after the last use, and any other stream
  /// after the last use by a default stream.
  void order_use(const Stream& stream);
  void record_use(const Stream& stream, const Event& event);

  std::int32_t type = 0;
  std::size_t offset = 0;
  std::size_t bytes = SIZE_MAX;

 private:
  Buffer* root_ = this;
  nb::object root_object_;  // null unless this is a view
  Event last_use_;
  Event last_default_use_;
};

struct Kernel {
  const offramp_kernel* descriptor;
};

/// Returns the time that this thread has spent in `Event::wait`.
double get_wait_seconds();

/// Retains `objects` until `event` completes, even past interpreter shutdown.
void retain_until(const Event& event, nb::object objects);

/// Releases the retained objects whose events have completed.
void release_finished();

}  // namespace offramp::python
