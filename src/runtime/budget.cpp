#include "runtime/budget.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "base/error.hpp"
#include "base/host_memory.hpp"
#include "base/process.hpp"
#include "base/text.hpp"

namespace offramp {
namespace {

using namespace std::chrono_literals;

/// The job's other processes free memory after each call, so a wait for them only ends if they are
/// stopped or keep it. Any other shortage tends to last.
constexpr Duration other_ranks_timeout = 10s;
constexpr Duration pool_timeout = 200ms;

/// A waiter that has not retried within this time is stopped or has abandoned its request.
constexpr Duration request_lifetime = 200ms;

/// Idle buffers are kept only while at least this much memory is available to the program.
constexpr std::uint64_t min_headroom_bytes = 1 * GiB;
constexpr std::uint64_t max_growth_bytes_per_ms = 20 * MiB;

std::int64_t get_time_ns() { return Duration{Clock::now().time_since_epoch()}.count(); }

bool is_waiting(const MemoryUsageEntry& entry) {
  return entry.wait_start_time != 0 &&
         get_time_ns() - entry.last_request_time < request_lifetime.count();
}

bool is_same_pool(const MemoryUsageEntry& left, const MemoryUsageEntry& right) {
  return left.pool.view() == right.pool.view();
}

bool is_same_account(const MemoryUsageEntry& left, const MemoryUsageEntry& right) {
  return left.account_id != 0 && left.account_id == right.account_id;
}

/// `margin` is reserved for libraries' internal allocations.
PoolState compute_safe_bytes(const MemoryUsageTable& memory_usage, PoolState pool,
                             std::uint64_t margin) {
  memory_usage.for_each([&](const MemoryUsageEntry& entry, int) {
    if (entry.pool.view() == pool.name.view())
      margin += subtract_saturating(entry.reserved_bytes, entry.committed_bytes);
  });
  pool.safe_bytes = subtract_saturating(pool.available_bytes, margin);
  return pool;
}

std::uint64_t get_account_id(JobMemoryLimit job_limit, const DeviceInfo& info) {
  return job_limit.job_id == 0
             ? 0
             : (job_limit.job_id ^ std::hash<std::string_view>{}(info.identity.view())) | 1;
}

/// Mapped directly, because a large block from malloc would change the program's mmap threshold.
class PageableBuffer final : public Buffer {
 public:
  explicit PageableBuffer(std::uint64_t bytes) {
    void* data = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
      fail(ErrorCode::out_of_memory, "cannot map {} of host memory", format_bytes(bytes));
    ::madvise(data, bytes, MADV_HUGEPAGE);
    ::madvise(data, bytes, MADV_DONTFORK);
    set_handle(reinterpret_cast<std::uint64_t>(data), bytes, 0);
  }
  ~PageableBuffer() override { ::munmap(at(0).get_pointer(), size()); }

  std::byte* get_host_pointer() const override { return at(0).get_pointer(); }
};

}  // namespace

PoolName get_pool_name(const DeviceInfo& info, MemorySpace space) {
  return space != MemorySpace::device || info.uses_host_memory ? host_pool : info.identity;
}

PoolState read_host_pool(const MemoryUsageTable& memory_usage, const std::filesystem::path& root) {
  std::uint64_t untracked_bytes = 0;
  memory_usage.for_each([&](const MemoryUsageEntry& entry, int) {
    untracked_bytes += entry.is_untracked ? entry.committed_bytes.load() : 0;
  });
  const HostMemory host = read_host_memory(untracked_bytes, root);
  return compute_safe_bytes(
      memory_usage, {host_pool, host.total_bytes, host.available_bytes, 0, host.limiting_cgroup},
      (64 * MiB) + (host.available_bytes / 16));
}

PoolState read_pool(const MemoryUsageTable& memory_usage, Device& device, MemorySpace space) {
  // An integrated GPU's driver counts page cache as used, and ignores cgroups.
  const PoolName name = get_pool_name(device.get_info(), space);
  if (name.view() == host_pool.view()) return read_host_pool(memory_usage);
  const MemoryInfo memory = device.query_memory();
  return compute_safe_bytes(memory_usage, {name, memory.total, memory.available},
                            memory.total / 64);
}

class Budget::AccountedBuffer final : public Buffer {
 public:
  AccountedBuffer(std::unique_ptr<Buffer> buffer, MemoryUsageEntry& entry)
      : buffer_{std::move(buffer)}, entry_{entry} {
    set_handle(buffer_->at(0).buffer, buffer_->size(), buffer_->get_address());
    entry_.committed_bytes += size();
  }
  ~AccountedBuffer() override {
    buffer_.reset();
    entry_.reserved_bytes -= size();
    entry_.committed_bytes -= size();
  }

  std::byte* get_host_pointer() const override { return buffer_->get_host_pointer(); }

 private:
  std::unique_ptr<Buffer> buffer_;
  MemoryUsageEntry& entry_;
};

Budget::Budget(MemoryUsageTable& memory_usage, Device& device, MemorySpace space,
               JobMemoryLimit job_limit, std::atomic<std::uint64_t>* peak)
    : memory_usage_{memory_usage},
      device_{device},
      space_{space},
      limit_{job_limit.bytes},
      max_buffer_bytes_{space == MemorySpace::device ? device.get_info().max_buffer_bytes
                                                     : unlimited},
      peak_{peak},
      entry_{memory_usage.open(get_pool_name(device.get_info(), space),
                               get_account_id(job_limit, device.get_info()),
                               space == MemorySpace::device && device.get_info().uses_host_memory &&
                                   !device.get_info().shares_host)} {}

std::unique_ptr<Buffer> Budget::try_allocate(std::uint64_t bytes,
                                             std::uint64_t untouched_output_bytes) {
  LimitingFactor factor = find_limiting_factor(bytes, untouched_output_bytes);
  if (factor == LimitingFactor::none) {
    // Reserve, then recheck: of two racing processes, at least one sees the other's reservation.
    entry_.reserved_bytes += bytes;
    try {
      const std::uint64_t job_bytes = get_job_held_bytes();
      factor = job_bytes > limit_ ? LimitingFactor::other_ranks
                                  : find_limiting_factor(0, untouched_output_bytes);
      if (factor == LimitingFactor::none) {
        entry_.wait_start_time = 0;
        auto buffer = std::make_unique<AccountedBuffer>(
            space_ == MemorySpace::pageable ? std::make_unique<PageableBuffer>(bytes)
                                            : device_.allocate(bytes, space_),
            entry_);
        for (std::uint64_t peak = 0; peak_ != nullptr && peak < job_bytes &&
                                     !peak_->compare_exchange_weak(peak, job_bytes);) {
        }
        return buffer;
      }
    } catch (...) {
      entry_.reserved_bytes -= bytes;
      throw;
    }
    entry_.reserved_bytes -= bytes;
  }
  wait_or_throw(factor, bytes);
  return nullptr;
}

bool Budget::can_allocate(std::uint64_t bytes, std::uint64_t untouched_output_bytes) {
  return find_limiting_factor(bytes, untouched_output_bytes) == LimitingFactor::none;
}

Budget::LimitingFactor Budget::find_limiting_factor(std::uint64_t requested_bytes,
                                                    std::uint64_t untouched_output_bytes) {
  if (requested_bytes > 0 &&
      (!is_first_in_queue() || get_job_held_bytes() + requested_bytes > limit_))
    return LimitingFactor::other_ranks;
  const bool is_host_pool = entry_.pool.view() == host_pool.view();
  const std::uint64_t needed_bytes = requested_bytes + (is_host_pool ? untouched_output_bytes : 0);
  const std::uint64_t safe_bytes = read_state().safe_bytes;
  if (safe_bytes > needed_bytes) return LimitingFactor::none;
  const std::uint64_t other_ranks_bytes =
      subtract_saturating(get_job_held_bytes(), get_held_bytes());
  return other_ranks_bytes > 0 && safe_bytes + other_ranks_bytes > needed_bytes
             ? LimitingFactor::other_ranks
             : LimitingFactor::pool;
}

bool Budget::is_first_in_queue() const {
  const std::int64_t own_wait_start =
      is_waiting(entry_) ? entry_.wait_start_time.load() : get_time_ns();
  bool is_first = true;
  memory_usage_.for_each([&](const MemoryUsageEntry& other, int) {
    is_first &= !is_same_account(other, entry_) || !is_waiting(other) ||
                other.wait_start_time >= own_wait_start;
  });
  return is_first;
}

bool Budget::will_other_ranks_release() const {
  bool will_release = true;
  memory_usage_.for_each([&](const MemoryUsageEntry& other, int pid) {
    if (is_same_account(other, entry_) && other.reserved_bytes > 0)
      will_release &= !other.is_persistent && std::tolower(read_process_status(pid).state) != 't';
  });
  return will_release;
}

void Budget::wait_or_throw(LimitingFactor factor, std::uint64_t bytes) {
  const bool was_waiting = is_waiting(entry_);
  if (!was_waiting) entry_.wait_start_time = get_time_ns();
  entry_.last_request_time = get_time_ns();
  if (std::exchange(last_factor_, factor) != factor || !was_waiting) timer_start_ = Clock::now();
  const Duration elapsed = Clock::now() - timer_start_;
  if (factor == LimitingFactor::other_ranks) {
    if (elapsed < other_ranks_timeout || get_held_bytes() > 0) return;
    timer_start_ = Clock::now();
    if (will_other_ranks_release()) return;
    entry_.wait_start_time = 0;
    fail(ErrorCode::out_of_memory, "cannot allocate {}: the job's other processes hold {}",
         format_bytes(bytes), describe_held_memory());
  }

  bool has_freeable_memory = was_waiting;  // a server frees what its clients release a little later
  memory_usage_.for_each([&](const MemoryUsageEntry& other, int) {
    has_freeable_memory |= is_same_pool(other, entry_) && other.reserved_bytes > 0;
  });
  // A caller that retries with smaller tiles after a timeout does not wait again.
  if (has_freeable_memory && elapsed < pool_timeout && Clock::now() - last_timeout_ > 2s) return;
  last_timeout_ = Clock::now();
  entry_.wait_start_time = 0;
  const PoolState pool = read_state();
  fail(ErrorCode::out_of_memory, "cannot allocate {}: only {} of {} memory is safely available{}",
       format_bytes(bytes), format_bytes(pool.safe_bytes),
       pool.name.view() == host_pool.view() ? "host" : "GPU",
       pool.limiting_cgroup.empty() ? "" : " in cgroup " + pool.limiting_cgroup);
}

std::string Budget::describe_held_memory() const {
  return limit_ != unlimited ? "the memory limit of " + format_bytes(limit_)
                             : format_bytes(get_job_held_bytes());
}

bool Budget::has_waiters() const {
  bool has_waiter = false;
  memory_usage_.for_each([&](const MemoryUsageEntry& other, int) {
    has_waiter |= &other != &entry_ && is_same_pool(other, entry_) && is_waiting(other);
  });
  return has_waiter;
}

void Budget::poll_pressure() {
  if (entry_.pool.view() == host_pool.view() && Clock::now() >= next_poll_time_) read_state();
}

PoolState Budget::read_state() {
  PoolState pool = read_pool(memory_usage_, device_, space_);
  is_under_pressure_ = pool.name.view() == host_pool.view() && pool.safe_bytes < min_headroom_bytes;
  next_poll_time_ = Clock::now() + (subtract_saturating(pool.safe_bytes, min_headroom_bytes) /
                                    max_growth_bytes_per_ms * 1ms);
  return pool;
}

std::uint64_t Budget::get_job_held_bytes() const {
  if (entry_.account_id == 0) return get_held_bytes();
  std::uint64_t total = 0;
  memory_usage_.for_each([&](const MemoryUsageEntry& other, int) {
    total += other.account_id == entry_.account_id ? other.reserved_bytes.load() : 0;
  });
  return total;
}

}  // namespace offramp
