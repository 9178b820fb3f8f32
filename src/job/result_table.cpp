#include "job/result_table.hpp"

#include <fcntl.h>

#include "base/error.hpp"
#include "base/resource_limits.hpp"
#include "base/robust_mutex.hpp"

namespace offramp {
namespace {

constexpr std::size_t bucket_count = 1024;
constexpr std::size_t records_per_bucket = 2048;

/// The file is sparse. After the `Layout`, each bucket has this much of it for one result.
constexpr std::uint64_t max_result_bytes = 16 * GiB;

/// For ranks that arrive late, a result of up to this size stays until its writer stores another.
constexpr std::uint64_t max_retained_result_bytes = 64 * MiB;

/// After this many results that nobody has read, one is stored only if a rank is waiting for it.
constexpr int max_unread_result_count = 32;

}  // namespace

/// A rank that dies leaves the counts too high, which only keeps results from being replaced.
struct ResultTable::Bucket {
  RobustMutex mutex;
  std::atomic<int> user_count;  ///< of `Entry` objects, including those that wait
  std::atomic<int> reader_count;
  std::atomic<bool> has_result_memory;
  std::atomic<bool> has_result;
  Hash result_input_hash;
  std::atomic<std::uint64_t> record_count;  ///< ever added; the oldest are overwritten
};

struct ResultTable::Layout {
  struct Row {
    std::uint64_t key;
    CallRecord record;
  };

  std::span<Row> get_rows(const Bucket& bucket) { return rows[&bucket - buckets.data()]; }

  std::atomic<int> unread_result_count;
  std::array<Bucket, bucket_count> buckets;
  std::array<std::array<Row, records_per_bucket>, bucket_count> rows;
};

FileDescriptor ResultTable::create_file() {
  constexpr std::uint64_t full_bytes = (1 + bucket_count) * max_result_bytes;
  FileDescriptor file = create_shared_file(
      "offramp-results", is_within_file_size_limit(full_bytes) ? full_bytes : sizeof(Layout));
  const SharedMemory memory{file, 0, sizeof(Layout)};
  for (Bucket& bucket : memory.as<Layout>().buckets) bucket.mutex.initialize();
  return file;
}

ResultTable::ResultTable(const std::function<FileDescriptor()>& open_file) {
  descriptors_.run([&] {
    FileDescriptor file = open_file();
    memory_.emplace(file, 0, sizeof(Layout));
    file_ = std::move(file);
  });
}

ResultTable::~ResultTable() {
  descriptors_.run([&] { file_ = {}; });
}

ResultTable::Layout& ResultTable::get_layout() const { return memory_.value().as<Layout>(); }

std::uint64_t ResultTable::get_result_offset(const Bucket& bucket) const {
  return (1 + (&bucket - get_layout().buckets.data())) * max_result_bytes;
}

void ResultTable::free_unused_result(Bucket& bucket) noexcept try {
  const std::unique_lock lock{bucket.mutex, std::try_to_lock};
  if (!lock || bucket.user_count > 0 || !bucket.has_result_memory.exchange(false)) return;
  bucket.has_result = false;
  descriptors_.run([&] {
    ::fallocate(file_.get_fd(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(get_result_offset(bucket)), max_result_bytes);
  });
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the job's end frees it
}

ResultTable::Entry::Entry(ResultTable& table, const Hash& input_hash, std::uint64_t result_bytes,
                          bool may_store_result)
    : table_{table},
      bucket_{table.get_layout().buckets[input_hash[0] % bucket_count]},
      input_hash_{input_hash},
      result_bytes_{result_bytes},
      may_store_result_{may_store_result} {
  ++bucket_.user_count;
  if (bucket_.mutex.try_lock()) return;
  // Faulting the pages in takes longer than copying them, and this rank has time.
  if (may_store_result_) map_result(true);
  bucket_.mutex.lock();
}

ResultTable::Entry::~Entry() {
  result_.reset();
  const bool should_retain = bucket_.has_result && result_bytes_ <= max_retained_result_bytes;
  if (is_reading_) {
    --bucket_.reader_count;
  } else {
    bucket_.mutex.unlock();
  }
  if (--bucket_.user_count == 0 && !should_retain) table_.free_unused_result(bucket_);
}

std::optional<CallRecord> ResultTable::Entry::find_record() const {
  const std::span rows = table_.get_layout().get_rows(bucket_).first(
      std::min<std::size_t>(bucket_.record_count, records_per_bucket));
  const auto row = std::ranges::find(rows, input_hash_[1], &Layout::Row::key);
  return row != rows.end() ? std::optional{row->record} : std::nullopt;
}

void ResultTable::Entry::add_record(const CallRecord& record) {
  table_.get_layout().get_rows(bucket_)[bucket_.record_count % records_per_bucket] = {
      input_hash_[1], record};
  ++bucket_.record_count;
}

std::byte* ResultTable::Entry::find_result() {
  const bool has_result = bucket_.has_result && bucket_.result_input_hash == input_hash_;
  if (!has_result || !map_result(false)) return nullptr;
  table_.get_layout().unread_result_count = 0;
  is_reading_ = true;
  ++bucket_.reader_count;
  bucket_.mutex.unlock();
  return result_.value().data();
}

void ResultTable::Entry::offer_result(const std::function<void(std::byte*)>& write) {
  std::atomic<int>& unread_count = table_.get_layout().unread_result_count;
  const bool is_needed = bucket_.user_count > 1 || (result_bytes_ <= max_retained_result_bytes &&
                                                    unread_count < max_unread_result_count);
  if (!is_needed || !may_store_result_ || bucket_.reader_count > 0 || !map_result(true)) return;
  ++unread_count;
  bucket_.has_result = false;
  write(result_.value().data());
  bucket_.result_input_hash = input_hash_;
  bucket_.has_result = true;
  if (Bucket* previous = table_.last_stored_.exchange(&bucket_))
    table_.free_unused_result(*previous);
}

bool ResultTable::Entry::map_result(bool will_write) try {
  if (result_bytes_ > max_result_bytes) return false;
  if (will_write) bucket_.has_result_memory = true;
  if (result_) return true;
  table_.descriptors_.run(
      [&] { result_.emplace(table_.file_, table_.get_result_offset(bucket_), result_bytes_); });
  if (will_write) result_.value().populate();
  return true;
} catch (const std::exception&) {  // each rank then computes the result itself
  return false;
}

}  // namespace offramp
