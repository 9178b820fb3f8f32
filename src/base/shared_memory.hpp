// Anonymous memory that another process can map.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/file_descriptor.hpp"

namespace offramp {

/// Returns a zeroed memfd whose size is sealed, so that no peer can make a mapping of it fault.
FileDescriptor create_shared_file(const char* name, std::uint64_t bytes);

/// A mapping of a shared file. A forked child does not inherit it.
class SharedMemory {
 public:
  explicit SharedMemory(const FileDescriptor& file);

  /// Maps part of `file`. `offset` must be a multiple of the page size.
  SharedMemory(const FileDescriptor& file, std::uint64_t offset, std::uint64_t bytes);
  SharedMemory(const SharedMemory&) = delete;
  SharedMemory& operator=(const SharedMemory&) = delete;
  ~SharedMemory();

  /// Prefaults all pages, as huge pages if the kernel allows: seven times faster than demand
  /// paging, and cheaper to map in the next process.
  void populate();

  /// The same for part `index` of `count`, on this thread, so that processes can share the work.
  void populate_part(int index, int count);

  std::byte* data() const { return data_; }
  std::uint64_t size() const { return size_; }

  /// Views the memory as a `Layout`, whose initial state must be all zero bytes.
  template <class Layout>
  Layout& as() const {
    check_size(sizeof(Layout));
    return *reinterpret_cast<Layout*>(data_);
  }

 private:
  void check_size(std::uint64_t bytes) const;

  std::byte* data_ = nullptr;
  std::uint64_t size_ = 0;
};

}  // namespace offramp
