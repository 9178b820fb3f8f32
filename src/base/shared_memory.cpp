#include "base/shared_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/cpu_allocation.hpp"
#include "base/error.hpp"
#include "base/resource_limits.hpp"
#include "base/text.hpp"
#include "base/thread_pool.hpp"
#include "base/units.hpp"

namespace offramp {
namespace {

constexpr std::uint64_t huge_page_bytes = 2 * MiB;
constexpr int madv_collapse = 25;  // MADV_COLLAPSE, from Linux 6.1

std::uint64_t get_file_bytes(const FileDescriptor& file) {
  struct stat status{};
  check_system_call(::fstat(file.get_fd(), &status), "read the size of shared memory");
  return static_cast<std::uint64_t>(status.st_size);
}

void populate_range(std::byte* start, std::uint64_t bytes) {
  // The kernel collapses only ranges that already contain a resident page.
  for (std::uint64_t offset = 0; offset < bytes; offset += huge_page_bytes) {
    [[maybe_unused]] const std::byte touched = *static_cast<volatile std::byte*>(start + offset);
  }
  if (::madvise(start, bytes, madv_collapse) != 0) {
    ::madvise(start, bytes, MADV_POPULATE_WRITE);
  }
}

}  // namespace

FileDescriptor create_shared_file(const char* name, std::uint64_t bytes) {
  FileDescriptor file{check_system_call(::memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING),
                                        "create shared memory")};
  if (!is_within_file_size_limit(bytes) ||
      ::ftruncate(file.get_fd(), static_cast<off_t>(bytes)) < 0) {
    fail(ErrorCode::out_of_memory, "cannot allocate {} of shared memory; see ulimit -f",
         format_bytes(bytes));
  }
  check_system_call(::fcntl(file.get_fd(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL),
                    "seal shared memory");
  return file;
}

SharedMemory::SharedMemory(const FileDescriptor& file)
    : SharedMemory{file, 0, get_file_bytes(file)} {}

SharedMemory::SharedMemory(const FileDescriptor& file, std::uint64_t offset, std::uint64_t bytes)
    : size_{bytes} {
  if (offset + bytes > get_file_bytes(file))
    fail(ErrorCode::bad_argument, "cannot map {} bytes at offset {} of shared memory with {} bytes",
         bytes, offset, get_file_bytes(file));

  // Huge pages need an aligned address: over-reserve, map inside, and trim both ends.
  const std::uint64_t length = round_up(size_, page_bytes);
  void* reservation =
      ::mmap(nullptr, length + huge_page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (reservation == MAP_FAILED) fail_errno(fmt::format("map {}", format_bytes(size_)));
  const auto address = reinterpret_cast<std::uint64_t>(reservation);
  const std::uint64_t padding = round_up(address, huge_page_bytes) - address;
  data_ = static_cast<std::byte*>(reservation) + padding;
  if (::mmap(data_, length, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, file.get_fd(),
             static_cast<off_t>(offset)) == MAP_FAILED) {
    ::munmap(reservation, length + huge_page_bytes);
    fail_errno(fmt::format("map {}", format_bytes(size_)));
  }
  if (padding != 0) ::munmap(reservation, padding);
  ::munmap(data_ + length, huge_page_bytes - padding);
  ::madvise(data_, length, MADV_DONTFORK);
}

SharedMemory::~SharedMemory() { ::munmap(data_, size_); }

// Zeroing new pages dominates a first call's setup, so it runs in parallel.
void SharedMemory::populate() {
  constexpr std::uint64_t chunk_bytes = 8 * huge_page_bytes;
  const auto chunk_count = static_cast<int>(divide_up(size_, chunk_bytes));
  const int thread_count =
      chunk_count > 1
          ? std::min({chunk_count, CpuAllocation::get_for_this_process().thread_count, 8})
          : 1;
  ThreadPool{"offramp-clear", thread_count}.for_each(chunk_count, [&](std::size_t chunk) {
    populate_range(data_ + (chunk * chunk_bytes),
                   std::min(chunk_bytes, size_ - (chunk * chunk_bytes)));
  });
}

void SharedMemory::populate_part(int index, int count) {
  const auto get_boundary = [&](std::uint64_t part) {
    return std::min(size_,
                    round_up(divide_up<std::uint64_t>(size_, count) * part, huge_page_bytes));
  };
  const std::uint64_t begin = get_boundary(index);
  if (begin < size_) populate_range(data_ + begin, get_boundary(index + 1) - begin);
}

void SharedMemory::check_size(std::uint64_t bytes) const {
  if (size_ < bytes)
    fail(ErrorCode::bad_argument,
         "shared memory has {} bytes, expected {}: it is from another build of Offramp", size_,
         bytes);
}

}  // namespace offramp
