// Where each recent call of a one-node MPI job ran, by its input, and the latest results.
#pragma once

#include <mutex>
#include <optional>

#include "base/hash.hpp"
#include "base/private_descriptors.hpp"
#include "base/shared_memory.hpp"
#include "calls/skip_reason.hpp"

namespace offramp {

struct CallRecord {
  std::optional<SkipReason> skip_reason;  ///< empty if a device computed the call
  std::uint16_t thread_count = 0;         ///< of the rank that made it first
  std::uint32_t output_hash = 0;
};

/// One process's view of the table, which outlives any rank and any server.
class ResultTable {
  struct Bucket;
  struct Layout;

 public:
  static FileDescriptor create_file();

  /// `open_file` runs on a private thread.
  explicit ResultTable(const std::function<FileDescriptor()>& open_file);
  ResultTable(const ResultTable&) = delete;
  ResultTable& operator=(const ResultTable&) = delete;
  ~ResultTable();

  /// Exclusive access to the record and the result of one input.
  class Entry {
   public:
    /// Blocks while another rank holds the entry. Only if `may_store_result`, `result_bytes` of
    /// shared memory may be allocated.
    Entry(ResultTable& table, const Hash& input_hash, std::uint64_t result_bytes,
          bool may_store_result);
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry();

    std::optional<CallRecord> find_record() const;
    void add_record(const CallRecord& record);

    /// Returns the stored result, valid as long as this object, or null. Unless it is null, access
    /// is no longer exclusive, and no other method may be called.
    std::byte* find_result();

    /// Calls `write` to store the result, if another rank is likely to read it.
    void offer_result(const std::function<void(std::byte*)>& write);

   private:
    bool map_result(bool will_write);

    ResultTable& table_;
    Bucket& bucket_;
    Hash input_hash_;
    std::uint64_t result_bytes_;
    bool may_store_result_;
    bool is_reading_ = false;
    std::optional<SharedMemory> result_;
  };

 private:
  Layout& get_layout() const;
  std::uint64_t get_result_offset(const Bucket& bucket) const;
  void free_unused_result(Bucket& bucket) noexcept;

  PrivateDescriptors descriptors_;
  FileDescriptor file_;
  std::optional<SharedMemory> memory_;
  std::atomic<Bucket*> last_stored_ = nullptr;
};

}  // namespace offramp
