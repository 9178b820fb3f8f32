// Dynamic allocation in kernels, and results whose size the kernel determines.
//
// No function returns null. If the budget is exhausted, the threads exit and the launch fails.
#pragma once

#include "detail/channel.hpp"
#include "span.hpp"

namespace offramp {

/// The device's heap. A block persists across launches until it is freed or adopted.
class Heap {
 public:
  OFFRAMP_ANYWHERE explicit Heap(abi::Channel& channel) : channel_{&channel} {}

  template <class Element>
  OFFRAMP_ANYWHERE Span<Element> allocate(std::size_t size) const {
    static_assert(alignof(Element) <= 256);
    if (size == 0) return {};
    if (size <= State::max_block_bytes / sizeof(Element)) {
      return {static_cast<Element*>(acquire_block(get_class_index(size * sizeof(Element)))), size};
    }
    const detail::MailboxLock lock{*channel_};
    return {reinterpret_cast<Element*>(
                lock.send_request(abi::Service::allocate, 0, size, sizeof(Element))),
            size};
  }

  /// `block` must come from `allocate`, with the same size.
  template <class Element>
  OFFRAMP_ANYWHERE void free(Span<Element> block) const {
    if (block.size_bytes() > State::max_block_bytes) {
      detail::MailboxLock{*channel_}.send_request(abi::Service::free,
                                                  detail::to_integer(block.data()));
    } else if (block.size() > 0) {
      release_block(get_class_index(block.size_bytes()), detail::to_integer(block.data()));
    }
  }

 private:
  using State = abi::HeapState;

  OFFRAMP_ANYWHERE static std::uint32_t get_class_index(std::uint64_t bytes) {
    return detail::floor_log2((bytes - 1) | (State::min_block_bytes - 1)) - 3;
  }

  OFFRAMP_ANYWHERE abi::SizeClass& get_size_class(std::uint32_t class_index) const {
    return reinterpret_cast<State*>(channel_->heap)->classes[class_index];
  }

  /// Tries the free lists round-robin, skipping locked ones, until `update` succeeds on one.
  template <class Update>
  OFFRAMP_ANYWHERE static void update_any_list(abi::SizeClass& blocks, const Update& update) {
    detail::Backoff backoff;
    for (std::uint64_t index = atomic_add(blocks.next_list_index, 1), attempt_count = 1;;
         ++index, ++attempt_count) {
      abi::SizeClass::FreeList& list = blocks.lists[index % abi::SizeClass::list_count];
      if (detail::try_lock(list.lock)) {
        const bool is_updated = update(list.first);
        detail::store_release(list.lock, 0, detail::Scope::device);
        if (is_updated) return;
      }
      if (attempt_count % abi::SizeClass::list_count == 0) backoff.pause();
    }
  }

  OFFRAMP_ANYWHERE void* acquire_block(std::uint32_t class_index) const {
    abi::SizeClass& blocks = get_size_class(class_index);
    if (detail::load_atomic(blocks.free_count) > 0) {
      if (atomic_add(blocks.free_count, -1) > 0) {  // reserves a block in one of the lists
        std::uint64_t* block = nullptr;
        update_any_list(blocks, [&](std::uint64_t& first) {
          block = reinterpret_cast<std::uint64_t*>(first);
          if (block != nullptr) first = *block;
          return block != nullptr;
        });
        return block;
      }
      atomic_add(blocks.free_count, 1);
    }
    const std::uint64_t bytes = State::min_block_bytes << class_index;
    return detail::get_run(*channel_, blocks.unallocated, atomic_add(blocks.unallocated.size, 1),
                           bytes, abi::Segments::get_first_shift(bytes))
        .data;
  }

  OFFRAMP_ANYWHERE void release_block(std::uint32_t class_index, std::uint64_t block) const {
    abi::SizeClass& blocks = get_size_class(class_index);
    update_any_list(blocks, [&](std::uint64_t& first) {
      *reinterpret_cast<std::uint64_t*>(block) = first;
      first = block;
      return true;
    });
    atomic_add(blocks.free_count, 1);
  }

  abi::Channel* channel_;
};

/// An array returned to the host: the allocated parts, then the appended elements. Each thread's
/// elements keep their order; the interleaving between threads is unspecified.
template <class Element>
class Result {
  static_assert(std::is_trivially_copyable_v<Element> && alignof(Element) <= 256);

 public:
  /// One CPU thread's buffer of elements, which reduces contention on the shared size.
  struct Batch {
    static constexpr std::size_t capacity = 1 + (2048 / sizeof(Element));
    const void* owner = detail::get_thread_id();  ///< threads that it starts bypass the batch
    std::size_t size = 0;
    alignas(Element) char bytes[capacity * sizeof(Element)];
  };

  OFFRAMP_ANYWHERE Result(abi::Channel& channel, abi::Segments& segments, Batch* batch)
      : channel_{&channel}, segments_{&segments}, batch_{batch} {}

  OFFRAMP_ANYWHERE void push_back(const Element& element) const {
    if (batch_ == nullptr || batch_->owner != detail::get_thread_id()) {
      *reinterpret_cast<Element*>(get_run(atomic_add(segments_->size, 1)).data) = element;
      return;
    }
    reinterpret_cast<Element*>(batch_->bytes)[batch_->size++] = element;
    if (batch_->size == Batch::capacity) flush();
  }

  /// Allocates `size` more elements, which the kernel must write before it ends.
  OFFRAMP_ANYWHERE Span<Element> allocate(std::size_t size) const {
    if (size == 0) return {};
    const detail::MailboxLock lock{*channel_};
    return {reinterpret_cast<Element*>(lock.send_request(
                abi::Service::allocate, detail::to_integer(segments_), size, sizeof(Element))),
            size};
  }

  /// Called automatically when the kernel ends.
  OFFRAMP_ANYWHERE void flush() const {
    if (batch_ == nullptr || batch_->size == 0) return;
    const std::uint64_t count = batch_->size;
    const std::uint64_t first = atomic_add(segments_->size, count);
    batch_->size = 0;
    for (std::uint64_t done = 0; done < count;) {
      const detail::Run run = get_run(first + done);
      const std::uint64_t chunk_size = run.size < count - done ? run.size : count - done;
      detail::copy_bytes(run.data, batch_->bytes + (done * sizeof(Element)),
                         chunk_size * sizeof(Element));
      done += chunk_size;
    }
  }

 private:
  OFFRAMP_ANYWHERE detail::Run get_run(std::uint64_t index) const {
    constexpr std::uint32_t shift = abi::Segments::get_first_shift(sizeof(Element));
    return detail::get_run(*channel_, *segments_, index, sizeof(Element), shift);
  }

  abi::Channel* channel_;
  abi::Segments* segments_;
  Batch* batch_;
};

}  // namespace offramp
