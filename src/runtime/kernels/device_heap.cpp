#include "runtime/kernels/device_heap.hpp"

#include "base/error.hpp"

namespace offramp {

void DeviceHeap::attach_to_channel(abi::Channel& channel, Stream& stream) {
  const std::lock_guard state_lock{mutex_};
  if (!state_) {
    auto state = arena_.allocate_nonblocking(sizeof(abi::HeapState));
    const auto initial_state = std::make_unique<abi::HeapState>();
    stream.upload(state->get_region(), initial_state.get(), 0, {sizeof *initial_state}).wait();
    state_ = std::move(state);
  }
  channel.heap = state_->get_address();

  const std::lock_guard lock{adopted_->mutex};
  auto& released = adopted_->released;
  for (; !released.empty() && channel.returned_count < abi::Channel::max_returned_count;
       released.pop_back()) {
    adopted_->addresses.erase(released.back().address);
    channel.returned[channel.returned_count++] = released.back();
  }
}

std::uint64_t DeviceHeap::get_segment(std::uint64_t table, std::uint64_t index,
                                      std::uint64_t bytes) {
  const std::lock_guard lock{mutex_};
  const std::uint64_t size_class =
      state_ ? (table - state_->get_address()) / sizeof(abi::SizeClass) : ~0ULL;
  if (size_class >= abi::HeapState::class_count) {
    fail(ErrorCode::bad_argument, "the Result at {:#x} belongs to another launch", table);
  }
  std::uint64_t& address = segment_addresses_[{table, index}];
  if (address == 0) {
    auto memory = arena_.allocate_nonblocking(bytes);
    address = memory->get_address();
    segments_[address + bytes] = {std::move(memory), abi::HeapState::min_block_bytes << size_class};
  }
  return address;
}

std::uint64_t DeviceHeap::allocate(std::uint64_t bytes) {
  const auto block = arena_.allocate_nonblocking(bytes);
  const std::lock_guard lock{mutex_};
  large_blocks_[block->get_address()] = block;
  return block->get_address();
}

void DeviceHeap::free(std::uint64_t address) {
  const std::lock_guard lock{mutex_};
  if (large_blocks_.erase(address) == 0) {
    fail(ErrorCode::bad_argument, "cannot free {:#x}: no such heap block", address);
  }
}

std::shared_ptr<Allocation> DeviceHeap::adopt(std::uint64_t address, std::uint64_t bytes) {
  const std::lock_guard lock{mutex_};
  if (const auto block = large_blocks_.find(address);
      block != large_blocks_.end() && bytes <= block->second->get_bytes()) {
    return std::move(large_blocks_.extract(block).mapped());
  }
  if (const auto segment_entry = segments_.upper_bound(address); segment_entry != segments_.end()) {
    const auto& [memory, block_bytes] = segment_entry->second;
    const std::uint64_t offset = address - memory->get_address();
    const std::lock_guard adopted_lock{adopted_->mutex};
    if (offset < memory->get_bytes() && offset % block_bytes == 0 && bytes <= block_bytes &&
        adopted_->addresses.insert(address).second) {
      const auto release_block = [adopted = adopted_,
                                  block = abi::Array{address, block_bytes}](void*) {
        const std::lock_guard deleter_lock{adopted->mutex};
        adopted->released.push_back(block);
      };
      return std::make_shared<Allocation>(arena_, memory->get_region(offset), bytes,
                                          std::shared_ptr<void>{nullptr, release_block});
    }
  }
  fail(ErrorCode::bad_argument, "the heap has no block of {} bytes at {:#x} to adopt", bytes,
       address);
}

}  // namespace offramp
