#include "runtime/residency/write_tracker.hpp"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <array>
#include <span>

#include "runtime/residency/trackable_memory.hpp"

namespace offramp {
namespace {

// The ABI of Linux 6.7, which Debian's headers predate.
constexpr std::uint64_t feature_protect_unpopulated = 1 << 13;
constexpr std::uint64_t feature_asynchronous = 1 << 15;
constexpr std::uint64_t page_is_written = 1 << 1;
constexpr std::uint64_t page_is_present_or_swapped = (1 << 3) | (1 << 4);
constexpr std::uint64_t scan_requires_registration = 1 << 1;

struct PageRegion {
  ByteRange range;
  std::uint64_t categories;
};

/// It selects the clean pages. Until 2026, kernels left a range with no page table out of the
/// written ones, as after MADV_DONTNEED of a huge page.
struct ScanArguments {
  std::uint64_t size = sizeof(ScanArguments);
  std::uint64_t flags = scan_requires_registration;
  ByteRange range;
  std::uint64_t walk_end = 0;
  PageRegion* regions = nullptr;
  std::uint64_t region_count = 0;
  std::uint64_t max_pages = 0;
  std::uint64_t inverted_categories = page_is_written;
  std::uint64_t required_categories = page_is_written;
  std::uint64_t any_categories = page_is_present_or_swapped;
  std::uint64_t returned_categories = page_is_written;
};

constexpr unsigned long pagemap_scan = _IOWR('f', 16, ScanArguments);

}  // namespace

bool WriteTracker::can_track(ByteRange range) {
  return run_task([&] { return find_trackable_mappings(range).has_value(); });
}

bool WriteTracker::protect(const void* owner, ByteRange range) {
  return run_task([&] {
    const std::optional<ByteRange> mappings = find_trackable_mappings(range);
    if (!mappings) return false;
    const ByteRange claimed =
        claims_.contains(owner) ? claims_[owner].range.extend_to(range) : range;
    for (auto& [other, claim] : claims_) {
      if (other != owner && claim.range.overlaps(claimed)) return false;
      // Pages that mremap has moved there may still look protected, once they are registered again.
      std::vector<ByteRange> unused;
      if (claim.range.overlaps(*mappings) && !scan_pages(claim.range.intersect(*mappings), unused))
        claim.is_stale = true;
    }
    claims_[owner].range = claimed;
    // Registering only a part would split a mapping, and make the program's mremap of it fail.
    uffdio_register registration{{mappings->begin, mappings->size()}, UFFDIO_REGISTER_MODE_WP};
    // The C library's ioctl is hooked, and would take this for the program's call.
    return ::syscall(SYS_ioctl, faults_.get_fd(), UFFDIO_REGISTER, &registration) == 0 &&
           set_protection(range, true);
  });
}

std::optional<std::vector<ByteRange>> WriteTracker::find_writes(const void* owner,
                                                                ByteRange range) {
  std::vector<ByteRange> written;
  const bool is_known = run_task([&] {
    const auto claim = claims_.find(owner);
    return claim != claims_.end() && !claim->second.is_stale && scan_pages(range, written);
  });
  return is_known ? std::optional{std::move(written)} : std::nullopt;
}

void WriteTracker::release(const void* owner) {
  run_task([&] {
    const auto claim = claims_.extract(owner);
    return claim && set_protection(claim.mapped().range, false);
  });
}

void WriteTracker::disable() {
  const std::lock_guard lock{mutex_};
  if (std::exchange(is_disabled_, true) || !descriptors_) return;
  descriptors_->run([&] {
    faults_ = {};
    page_map_ = {};
  });
}

bool WriteTracker::run_task(const std::function<bool()>& task) try {
  const std::lock_guard lock{mutex_};
  if (is_disabled_) return false;
  if (!descriptors_) descriptors_.emplace();
  bool has_succeeded = false;
  descriptors_->run([&] {
    if (!faults_) {
      FileDescriptor faults{
          static_cast<int>(::syscall(SYS_userfaultfd, O_CLOEXEC | UFFD_USER_MODE_ONLY))};
      FileDescriptor page_map{::open("/proc/thread-self/pagemap", O_RDONLY | O_CLOEXEC)};
      uffdio_api api{UFFD_API, feature_asynchronous | feature_protect_unpopulated};
      is_disabled_ = !page_map || ::ioctl(faults.get_fd(), UFFDIO_API, &api) != 0;
      if (is_disabled_) return;
      faults_ = std::move(faults);
      page_map_ = std::move(page_map);
    }
    has_succeeded = task();
  });
  return has_succeeded;
} catch (const std::exception&) {  // out of threads or memory
  return false;
}

bool WriteTracker::scan_pages(ByteRange range, std::vector<ByteRange>& written) const {
  std::array<PageRegion, 256> regions{};
  std::uint64_t clean_end = range.begin;
  while (!range.empty()) {
    ScanArguments arguments{
        .range = range, .regions = regions.data(), .region_count = regions.size()};
    const int count = ::ioctl(page_map_.get_fd(), pagemap_scan, &arguments);
    if (count < 0) return false;
    for (const PageRegion& clean : std::span{regions}.first(count)) {
      if (clean_end < clean.range.begin) written.push_back({clean_end, clean.range.begin});
      clean_end = std::max(clean_end, clean.range.end);
    }
    range.begin = arguments.walk_end;
  }
  if (clean_end < range.end) written.push_back({clean_end, range.end});
  return true;
}

bool WriteTracker::set_protection(ByteRange range, bool is_protected) const {
  uffdio_writeprotect protection{{range.begin, range.size()},
                                 is_protected ? UFFDIO_WRITEPROTECT_MODE_WP : 0};
  return ::ioctl(faults_.get_fd(), UFFDIO_WRITEPROTECT, &protection) == 0;
}

}  // namespace offramp
