#include "runtime/memory_usage_table.hpp"

#include <sys/shm.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <optional>
#include <span>

#include "base/error.hpp"
#include "base/robust_mutex.hpp"
#include "base/socket.hpp"
#include "base/thread.hpp"
#include "base/units.hpp"

namespace offramp {

struct MemoryUsageTable::ProcessSlot {
  RobustMutex liveness_mutex;  ///< held by a thread of the owner
  std::atomic<int> pid;
  std::array<MemoryUsageEntry, 64> entries;

  /// Returns true if the slot was unowned. It is then cleared and owned by the caller.
  bool try_acquire() {
    if (!liveness_mutex.try_lock()) return false;
    pid = 0;
    for (MemoryUsageEntry& entry : entries) entry.is_open = false;
    return true;
  }
};

struct MemoryUsageTable::Table {
  static constexpr std::uint64_t expected_magic = 0x316c2d706d61726f;  // change it with the layout

  std::uint64_t magic;
  std::atomic<std::size_t> slot_count;
  std::array<ProcessSlot, 4096> slots;

  std::span<ProcessSlot> get_used_slots() { return std::span{slots}.first(slot_count); }
};

namespace {

// A bound abstract socket name is a lock that is released when its owner dies. On timeout, proceed
// without it: at worst there are two tables.
std::optional<Socket> acquire_attach_lock() {
  for (const Stopwatch stopwatch; stopwatch.get_seconds() < 1;) {
    try {
      return Socket::listen(fmt::format("offramp-usage-{}", ::geteuid()));
    } catch (const Error&) {
      std::this_thread::sleep_for(std::chrono::microseconds{200});
    }
  }
  return std::nullopt;
}

// Uses System V shared memory, because Linux can still find and attach a segment marked for
// removal. Unrelated processes can thus share it, and it is freed however the last one exits.
template <class Table>
Table* attach_table() {
  const auto attach = [](int id) {
    void* address = ::shmat(id, nullptr, 0);
    return address == reinterpret_cast<void*>(-1) ? nullptr : static_cast<Table*>(address);
  };
  shmid_ds segment{};
  for (int index = ::shmctl(0, SHM_INFO, &segment); index >= 0; --index) {
    const int id = ::shmctl(index, SHM_STAT, &segment);
    if (id < 0 || segment.shm_perm.cuid != ::geteuid() || segment.shm_segsz != sizeof(Table))
      continue;
    Table* table = attach(id);
    if (table != nullptr && table->magic == Table::expected_magic) return table;
    ::shmdt(table);
  }
  const int id = check_system_call(::shmget(IPC_PRIVATE, sizeof(Table), SHM_NORESERVE | 0600),
                                   "create the memory usage table");
  Table* table = attach(id);
  ::shmctl(id, IPC_RMID, nullptr);
  if (table == nullptr) fail(ErrorCode::out_of_memory, "cannot map the memory usage table");
  table->magic = Table::expected_magic;
  return table;
}

}  // namespace

MemoryUsageTable::MemoryUsageTable() {
  auto promise = std::make_shared<std::promise<ProcessSlot*>>();
  std::future slot_future = promise->get_future();
  liveness_thread_ = start_thread("offramp-usage", [this, promise = std::move(promise)] {
    ProcessSlot* own_slot = nullptr;
    try {
      take_private_descriptor_table();  // or a forked child could inherit the lock
      const std::optional<Socket> lock = acquire_attach_lock();
      table_ = attach_table<Table>();
      for (std::size_t index = 0; own_slot == nullptr; ++index) {
        ProcessSlot& slot = table_->slots.at(index);
        if (index == table_->slot_count) {
          slot.liveness_mutex.initialize();
          ++table_->slot_count;
        }
        if (slot.try_acquire()) own_slot = &slot;
      }
    } catch (...) {
      promise->set_exception(std::current_exception());
      return;
    }
    own_slot->pid = ::getpid();
    const std::future closed = close_promise_.get_future();
    promise->set_value(own_slot);
    closed.wait();
    own_slot->pid = 0;
    own_slot->liveness_mutex.unlock();
  });
  own_slot_ = slot_future.get();
}

MemoryUsageTable::~MemoryUsageTable() {
  close_promise_.set_value();
  liveness_thread_.join();
  ::shmdt(table_);
}

MemoryUsageEntry& MemoryUsageTable::open(PoolName pool, std::uint64_t account_id,
                                         bool is_untracked) {
  const std::lock_guard lock{open_mutex_};
  for (MemoryUsageEntry& entry : own_slot_->entries) {
    if (entry.is_open) continue;
    entry.pool = pool;
    entry.account_id = account_id;
    entry.is_untracked = is_untracked;
    entry.is_persistent = false;
    entry.reserved_bytes = entry.committed_bytes = 0;
    entry.wait_start_time = entry.last_request_time = 0;
    entry.is_open = true;
    return entry;
  }
  fail(ErrorCode::out_of_memory,
       "too many open devices: all {} memory usage entries of this process are in use",
       own_slot_->entries.size());
}

void MemoryUsageTable::for_each(
    const std::function<void(const MemoryUsageEntry&, int)>& visit) const {
  for (ProcessSlot& slot : table_->get_used_slots()) {
    if (slot.pid == 0) continue;
    if (&slot != own_slot_ && slot.try_acquire()) {
      slot.liveness_mutex.unlock();
      continue;
    }
    std::unique_lock lock{open_mutex_, std::defer_lock};
    if (&slot == own_slot_) lock.lock();
    for (const MemoryUsageEntry& entry : slot.entries) {
      if (entry.is_open) visit(entry, slot.pid);
    }
  }
}

}  // namespace offramp
