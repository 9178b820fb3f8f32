// The ABI between compiled kernels and the runtime. A layout change needs a new `version`.
#pragma once

#if __cplusplus < 202002L
#error "Offramp's C++ headers need C++20: compile with -std=c++20, or use offramp.h"
#endif

#include <cstdint>

#ifdef __CUDACC__
#define OFFRAMP_ANYWHERE __host__ __device__
#else
#define OFFRAMP_ANYWHERE
#endif

namespace offramp::abi {

constexpr std::uint32_t version = 1;
constexpr std::uint32_t max_argument_bytes = 1024;

enum class Role : std::uint8_t { value, function, array, text, result };

/// Describes a parameter that the caller of a kernel passes.
struct Parameter {
  Role role;
  bool is_const;
  std::int32_t type;     ///< as from OFFRAMP_TYPE
  std::uint32_t bytes;   ///< of the value, or of one element
  std::uint32_t offset;  ///< in the packed arguments
};

/// A packed array. Every other role except `value` is packed as one address.
struct Array {
  std::uint64_t address;
  std::uint64_t size;
};

/// A growable array with stable addresses. Four segments per doubling bound the unused capacity.
struct Segments {
  static constexpr std::uint32_t max_count = 128;

  /// Returns log2 of the first segment's element count.
  OFFRAMP_ANYWHERE static constexpr std::uint32_t get_first_shift(std::uint64_t element_bytes) {
    std::uint32_t shift = 0;
    while ((element_bytes << shift) <= 8192) ++shift;
    return shift;
  }

  OFFRAMP_ANYWHERE static constexpr std::uint64_t get_length(std::uint32_t segment,
                                                             std::uint32_t shift) {
    return std::uint64_t{1} << ((segment / 4) + shift);
  }

  std::uint64_t size;
  std::uint64_t addresses[max_count];
};

/// Heap blocks of one size: never allocated ones, and free lists.
struct SizeClass {
  static constexpr std::uint32_t list_count = 32;

  struct FreeList {
    std::uint32_t lock;
    std::uint64_t first;
  };

  Segments unallocated;
  std::int64_t free_count;
  std::uint64_t next_list_index;
  FreeList lists[list_count];
};

/// One device's small-block heap. The host allocates larger blocks individually.
struct HeapState {
  static constexpr std::uint32_t class_count = 12;
  static constexpr std::uint64_t min_block_bytes = 16;
  static constexpr std::uint64_t max_block_bytes = min_block_bytes << (class_count - 1);

  SizeClass classes[class_count];
};

/// A request to the host. The comments list the mailbox's `operands`.
enum class Service : std::uint8_t {
  grow,            ///< segments, segment, bytes
  allocate,        ///< segments of a result or 0 for the heap, count, element bytes
  free,            ///< address
  open,            ///< `text` holds the path and the mode
  close,           ///< file
  seek,            ///< file, offset, whence
  flush,           ///< file
  write_in_place,  ///< file, address, bytes
  read_in_place,   ///< file, address, bytes
  read,            ///< file, bytes; into `data`
  print,           ///< file, bytes of `text`: the format and the values, each after its tag
};

enum class Tag : char {
  text = 's',
  integer = 'i',
  unsigned_integer = 'u',
  real = 'd',
  single = 'f',
  character = 'c',
  boolean = 'b'
};

/// Response: the host cannot access the address, so the data must go through the mailbox.
constexpr std::int64_t not_accessible = INT64_MIN;

/// Response: the launch has failed, and the thread must exit.
constexpr std::int64_t exit_response = INT64_MIN + 1;

/// In host memory. The kernel increments `request_number`; the host copies it to `response_number`.
struct Mailbox {
  static constexpr std::uint64_t data_bytes = 256 << 10;
  static constexpr std::uint64_t text_bytes = 64 << 10;

  alignas(64) std::uint32_t request_number;
  Service service;
  std::int64_t operands[3];

  alignas(64) std::uint32_t response_number;
  std::int64_t response;

  // Small writes are buffered in `data`. The host flushes them before it handles any request.
  alignas(64) std::int64_t pending_file;
  std::uint64_t pending_bytes;

  alignas(64) char text[text_bytes];
  char data[data_bytes];
};

/// One launch's connection to the host. In device memory, because it needs atomics.
struct Channel {
  static constexpr std::uint32_t max_returned_count = 64;

  std::uint32_t lock;  ///< guards the mailbox
  std::uint32_t has_failed;
  std::uint64_t mailbox;
  std::uint64_t heap;
  std::uint32_t returned_count;
  Array returned[max_returned_count];  ///< adopted small blocks that the host has released to the
                                       ///< heap
};

}  // namespace offramp::abi

struct offramp_kernel {
  std::uint32_t version;
  const char* name;
  bool first_is_callable;  ///< the first parameter is a function, or a lambda's captures
  bool is_transfer;        ///< excluded from the report's kernel count
  bool on_all_threads;
  bool has_channel;  ///< its address is then the last packed argument
  bool uses_heap;
  bool uses_files;
  std::uint32_t argument_bytes;
  std::uint32_t parameter_count;
  const offramp::abi::Parameter* parameters;

  /// Returns null, or the message of an exception.
  const char* (*on_cpu)(const void* arguments, std::uint32_t thread, std::uint32_t threads);

  /// Returns null, or a CUDA error message. The pointer is null unless nvcc compiled the kernel.
  const char* (*on_cuda)(const void* arguments, void* stream);

  /// The runtime's id for this kernel. Reloading the library resets it to 0.
  mutable std::uint32_t serial;
};
