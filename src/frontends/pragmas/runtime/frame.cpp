#include "frontends/pragmas/runtime/frame.hpp"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <cstdio>

#include "base/address_table.hpp"
#include "base/units.hpp"
#include "frontends/worker_calls/raw_memory.hpp"

namespace offramp::pragmas {
namespace {

using namespace worker_calls;

constexpr std::uintptr_t frame_offset_flag = std::uintptr_t{1} << 63;  // the rest is an offset

constinit std::atomic<int> current_device_number = -1;

using Tables = Frame::Tables;

template <bool Flushes>
struct RunBlock {
  void operator()(OutlinedBlock block, Tables tables) const {
    const auto apply_copies = [](std::span<const Frame::MemoryCopy> copies) {
      for (const auto& [to, from, bytes] : copies) {
        std::memcpy(reinterpret_cast<void*>(to), reinterpret_cast<const void*>(from), bytes);
      }
    };
    using Clock = std::chrono::steady_clock;
    current_device_number.store(tables.device_number, std::memory_order_relaxed);
    apply_copies({tables.copies, tables.input_count});
    const auto start = tables.seconds != nullptr ? Clock::now() : Clock::time_point{};
    block(tables.variables);
    if (tables.seconds != nullptr)
      *tables.seconds = std::chrono::duration<double>{Clock::now() - start}.count();
    apply_copies({tables.copies + tables.input_count, tables.output_count});
    if constexpr (Flushes) std::fflush(nullptr);  // a worker never exits normally
  }
};

std::pair<const offramp_kernel*, OutlinedBlock> select_kernel(OutlinedBlock block) {
  if (block != nullptr) return {&region_kernel<RunBlock<true>>, block};
  return {&transfer_kernel<RunBlock<false>>, [](void** /*variables*/) {}};
}

}  // namespace

int get_current_device_number() { return current_device_number.load(std::memory_order_relaxed); }

std::size_t Frame::add_slot(std::size_t bytes) {
  const std::size_t slot =
      round_up(bytes_.size(), std::min<std::size_t>(std::bit_ceil(bytes), 256));
  bytes_.reserve(512);
  bytes_.resize(slot + bytes);
  return slot;
}

std::uintptr_t Frame::reserve(std::size_t bytes) { return frame_offset_flag | add_slot(bytes); }

void Frame::send(std::uintptr_t to, const void* host, std::size_t bytes) {
  const std::size_t slot = add_slot(bytes);
  std::memcpy(&bytes_[slot], host, bytes);
  input_copies_.push_back({to, frame_offset_flag | slot, bytes});
  sent_.push_back({static_cast<char*>(const_cast<void*>(host)), slot, bytes});
}

void Frame::send_pointer(std::uintptr_t to, std::uintptr_t value) {
  send(to, &value, sizeof value);
  sent_.pop_back();
}

void Frame::fetch(void* host, std::uintptr_t from, std::size_t bytes) {
  const std::size_t slot = add_slot(bytes);
  output_copies_.push_back({frame_offset_flag | slot, from, bytes});
  fetched_.push_back({static_cast<char*>(host), slot, bytes});
}

std::uintptr_t Frame::to_device_address(std::uintptr_t address) const {
  return (address & frame_offset_flag) != 0 ? start_ + (address & ~frame_offset_flag) : address;
}

void Frame::finalize(const MemoryOwner& device, int device_number, bool is_timed) {
  tables_ = {nullptr, nullptr, input_copies_.size(), output_copies_.size(), nullptr, device_number};
  if (!is_timed && variables_.empty()) return;
  seconds_slot_ = add_slot(sizeof(double));
  const std::size_t variables = add_slot(variables_.size() * sizeof(void*));
  const std::size_t copies =
      add_slot((input_copies_.size() + output_copies_.size()) * sizeof(MemoryCopy));
  buffer_ = device.allocate<char>(bytes_.size());
  start_ = to_address(buffer_.native());

  auto* next = reinterpret_cast<MemoryCopy*>(bytes_.data() + copies);
  for (const std::vector<MemoryCopy>* list : {&input_copies_, &output_copies_}) {
    for (const auto& [to, from, bytes] : *list)
      *next++ = {to_device_address(to), to_device_address(from), bytes};
  }
  std::ranges::transform(variables_, reinterpret_cast<std::uintptr_t*>(bytes_.data() + variables),
                         [&](std::uintptr_t address) { return to_device_address(address); });
  tables_.variables = reinterpret_cast<void**>(start_ + variables);
  tables_.copies = reinterpret_cast<const MemoryCopy*>(start_ + copies);
  if (is_timed) tables_.seconds = reinterpret_cast<double*>(start_ + seconds_slot_);
}

void Frame::prepare(const Device& device, OutlinedBlock block) {
  check(offramp_prepare(device.handle(), &region_kernel<RunBlock<true>>,
                        reinterpret_cast<const void*>(block)));
  if (block != nullptr) return;
  const auto [kernel, function] = select_kernel(nullptr);
  check(offramp_prepare(device.handle(), kernel, reinterpret_cast<const void*>(function)));
}

Event Frame::launch(const Stream& stream, OutlinedBlock block) const {
  if (start_ != 0) stream.copy(buffer_, bytes_);
  const auto [kernel, function] = select_kernel(block);
  return stream.launch(kernel, make_code_arg(function), tables_);
}

void Frame::enqueue_download(const Stream& stream) {
  if (buffer_.handle() == 0) return;
  const std::size_t bytes = seconds_slot_ + sizeof(double);
  stream.copy(std::span{bytes_}.first(bytes), buffer_.section(0, bytes));
}

void Frame::write_back() {
  for (Value& value : fetched_) {
    value.is_written = std::ranges::none_of(sent_, [&](const Value& sent) {
      return sent.host == value.host && sent.bytes == value.bytes &&
             std::memcmp(&bytes_[sent.slot], &bytes_[value.slot], value.bytes) == 0;
    });
    if (value.is_written) std::memcpy(value.host, &bytes_[value.slot], value.bytes);
  }
}

void Frame::refresh_from(const Frame& earlier) {
  for (const Value& written : earlier.fetched_) {
    for (const Value& sent : sent_) {
      const char* start = std::max(written.host, sent.host);
      const char* end = std::min(written.host + written.bytes, sent.host + sent.bytes);
      if (!written.is_written || start >= end) continue;
      std::memcpy(&bytes_[sent.slot + (start - sent.host)],
                  &earlier.bytes_[written.slot + (start - written.host)], end - start);
    }
  }
}

double Frame::get_device_seconds() const {
  return start_ == 0 ? 0 : *reinterpret_cast<const double*>(&bytes_[seconds_slot_]);
}

}  // namespace offramp::pragmas
