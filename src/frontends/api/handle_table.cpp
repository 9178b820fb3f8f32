#include "frontends/api/handle_table.hpp"

namespace offramp::api {
namespace {

// Bit fields of a handle, from the highest: generation, slot use count, slot index.
constexpr int generation_shift = 56;
constexpr std::uint64_t use_increment = std::uint64_t{1} << 28;

std::size_t get_slot_index(offramp_handle handle) { return handle % use_increment; }

}  // namespace

offramp_handle HandleTable::add(Object object) {
  const std::lock_guard lock{mutex_};
  if (free_slots_.empty()) {
    if (slots_.size() == use_increment)
      fail(ErrorCode::out_of_memory, "{} handles are in use", use_increment);
    free_slots_.push_back(slots_.size());
    slots_.push_back({{}, (generation_ << generation_shift) + slots_.size()});
  }
  Slot& slot = slots_[free_slots_.back()];
  free_slots_.pop_back();
  slot.object = std::move(object);
  return slot.handle += use_increment;
}

Object HandleTable::remove(offramp_handle handle) {
  const std::lock_guard lock{mutex_};
  if (const auto* open = std::get_if<std::shared_ptr<OpenStream>>(&at(handle, "handle"))) {
    released_streams_[handle] = (*open)->stream.get_tail().get_last_event();
  }
  const bool is_exhausted = (handle + use_increment) >> generation_shift != generation_;
  if (!is_exhausted) free_slots_.push_back(get_slot_index(handle));
  return std::exchange(slots_[get_slot_index(handle)].object, {});
}

void HandleTable::retire_stream(offramp_stream stream) {
  std::unique_lock lock{mutex_};
  const Event last = released_streams_.at(stream);
  lock.unlock();
  Event detached = last.wait_and_detach();
  lock.lock();
  released_streams_[stream] = detached;
  if (detached.get_step() == 0) released_streams_.erase(stream);
}

bool HandleTable::is_inherited(offramp_handle handle) const {
  const std::uint64_t generation = handle >> generation_shift;
  return generation != 0 && generation < generation_;
}

const Object* HandleTable::find(offramp_handle handle) const {
  const std::size_t index = get_slot_index(handle);
  const bool is_live =
      index < slots_.size() && slots_[index].handle == handle && slots_[index].object.index() != 0;
  return is_live ? &slots_[index].object : nullptr;
}

const Object& HandleTable::at(offramp_handle handle, const char* kind) const {
  if (const Object* object = find(handle)) return *object;
  if (is_inherited(handle)) {
    fail(ErrorCode::forked, "this {} was created before a fork; the child must open its own device",
         kind);
  }
  fail(ErrorCode::released, "{} {:#x} has been released, or never existed", kind, handle);
}

template <class Kind>
Kind HandleTable::get(offramp_handle handle, const char* kind) const {
  const std::lock_guard lock{mutex_};
  if (const auto* found = std::get_if<Kind>(&at(handle, kind))) return *found;
  fail(ErrorCode::bad_argument, "handle {:#x} is not a {}", handle, kind);
}

std::shared_ptr<OpenStream> HandleTable::get_stream(offramp_stream handle) const {
  return get<std::shared_ptr<OpenStream>>(handle, "stream");
}

OpenBuffer HandleTable::get_buffer(offramp_buffer handle) const {
  return get<OpenBuffer>(handle, "buffer");
}

OpenResult HandleTable::get_result(offramp_result handle) const {
  return get<OpenResult>(handle, "result");
}

std::shared_ptr<OpenDevice> HandleTable::get_device(offramp_handle owner) const {
  const std::lock_guard lock{mutex_};
  return std::visit(Overloaded{[](std::monostate) { return std::shared_ptr<OpenDevice>{}; },
                               [](const std::shared_ptr<OpenDevice>& device) { return device; },
                               [](const std::shared_ptr<OpenStream>& open) { return open->device; },
                               [](const auto& object) { return object.device; }},
                    at(owner, "handle"));
}

Event HandleTable::get_event(offramp_event event) const {
  if (event.stream == 0 && event.step == 0) return {};
  const std::lock_guard lock{mutex_};
  if (const auto* open = std::get_if<std::shared_ptr<OpenStream>>(find(event.stream))) {
    return (*open)->stream.get_event_at(event.step);
  }
  if (const auto last = released_streams_.find(event.stream); last != released_streams_.end()) {
    return last->second.get_event_at(event.step);
  }
  const std::size_t index = get_slot_index(event.stream);
  const bool has_succeeded = index < slots_.size() && event.stream <= slots_[index].handle &&
                             event.stream >> generation_shift == generation_ &&
                             find(event.stream) == nullptr;
  if (has_succeeded) return {};
  at(event.stream, "event's stream");
  fail(ErrorCode::bad_argument, "invalid event: handle {:#x} is not a stream", event.stream);
}

}  // namespace offramp::api
