// Finds the pages that were written, by asynchronous userfaultfd write protection (Linux 6.7).
// The kernel resolves each fault itself, so there is no signal and no handler thread.
#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "base/byte_range.hpp"
#include "base/file_descriptor.hpp"
#include "base/private_descriptors.hpp"

namespace offramp {

/// One for each process. Ranges are whole pages. Each has one `owner`, because protecting a page
/// again erases the record of a write.
class WriteTracker {
 public:
  WriteTracker() = default;
  WriteTracker(const WriteTracker&) = delete;
  WriteTracker& operator=(const WriteTracker&) = delete;
  ~WriteTracker() { disable(); }

  /// Whether `protect` would now succeed, if `range` has no other owner.
  bool can_track(ByteRange range);

  /// Starts recording writes to `range`. Returns false if some could go unseen. A page that is
  /// pinned later counts as written, so only this call needs to look for pins.
  bool protect(const void* owner, ByteRange range);

  /// Returns the parts of `range` that are not protected, or have been written since they were.
  /// Returns nullopt if nothing is known about any of the owner's pages.
  std::optional<std::vector<ByteRange>> find_writes(const void* owner, ByteRange range);

  /// Makes the owner's pages fast to write again.
  void release(const void* owner);

  /// For good. It unregisters all memory, which a userfaultfd of the program can then register.
  void disable();

 private:
  struct Claim {
    ByteRange range;
    bool is_stale = false;
  };

  /// Runs `task` with the descriptors open. Returns false if it does, or tracking is unavailable.
  bool run_task(const std::function<bool()>& task);
  bool scan_pages(ByteRange range, std::vector<ByteRange>& written) const;
  bool set_protection(ByteRange range, bool is_protected) const;

  std::mutex mutex_;
  bool is_disabled_ = false;
  std::map<const void*, Claim> claims_;
  FileDescriptor faults_;
  FileDescriptor page_map_;
  std::optional<PrivateDescriptors> descriptors_;  ///< owns the two above
};

}  // namespace offramp
