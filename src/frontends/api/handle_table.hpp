// Maps the API's integer handles to their objects.
#pragma once

#include <offramp/offramp.h>

#include <map>
#include <mutex>
#include <variant>
#include <vector>

#include "base/spin_lock.hpp"
#include "frontends/api/open_device.hpp"

namespace offramp::api {

using Object = std::variant<std::monostate, std::shared_ptr<OpenDevice>,
                            std::shared_ptr<OpenStream>, OpenBuffer, OpenResult>;

/// Handles are never reused. Lookups throw `released`, `forked` or `bad_argument`.
class HandleTable {
 public:
  /// `generation` counts the forks that led to this process.
  explicit HandleTable(std::uint64_t generation) : generation_{generation % 255 + 1} {}

  offramp_handle add(Object object);

  /// A removed stream's events stay valid. `retire_stream` waits for it and frees its queue.
  Object remove(offramp_handle handle);
  void retire_stream(offramp_stream stream);

  bool is_inherited(offramp_handle handle) const;

  std::shared_ptr<OpenStream> get_stream(offramp_stream handle) const;
  OpenBuffer get_buffer(offramp_buffer handle) const;
  OpenResult get_result(offramp_result handle) const;
  std::shared_ptr<OpenDevice> get_device(offramp_handle owner) const;
  Event get_event(offramp_event event) const;

 private:
  struct Slot {
    Object object;
    offramp_handle handle;
  };

  const Object* find(offramp_handle handle) const;
  const Object& at(offramp_handle handle, const char* kind) const;

  template <class Kind>
  Kind get(offramp_handle handle, const char* kind) const;

  std::uint64_t generation_;
  mutable SpinLock mutex_;
  std::vector<Slot> slots_;
  std::vector<std::size_t> free_slots_;
  std::map<offramp_stream, Event> released_streams_;  // last events of pending or failed streams
};

}  // namespace offramp::api
