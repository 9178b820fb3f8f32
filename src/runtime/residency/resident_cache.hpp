// The operands that stay on one device between calls.
#pragma once

#include <list>
#include <mutex>

#include "runtime/residency/mirror.hpp"

namespace offramp {

/// What a call asks of the cache for one operand.
struct ResidentRequest {
  enum class Use : std::uint8_t {
    reuse,     ///< an input, only if it already has a mirror
    cache,     ///< an input that is expected to recur
    required,  ///< an input that the launch reads from a mirror, even if that is not kept
    output,
  };

  ByteRange range;
  Use use = Use::reuse;
  bool is_rewritten = false;  ///< so that looking for unchanged blocks is not worthwhile
  bool should_track = false;
};

/// Its mirrors do not overlap. The device pool holds their memory between calls, and frees it when
/// anything else needs some.
class ResidentCache {
  struct Entry {
    std::unique_ptr<Mirror> mirror;
    std::uint64_t retained_id = 0;  ///< 0 while a call uses it
  };

 public:
  /// One call's exclusive use of mirrors. It never blocks: an operand whose mirror is in use, or
  /// does not fit, has none. The call's streams must be drained before it is destroyed.
  class Lease {
   public:
    /// Throws `out_of_memory` if a required mirror does not fit.
    Lease(ResidentCache& cache, std::span<const ResidentRequest> requests);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { release_mirrors(); }

    /// If the lines are in a leased input, makes them current, in the order of `stream`.
    std::optional<Region> find_input(Stream& stream, const std::byte* start, std::uint64_t pitch,
                                     Extent extent);

    /// Returns where the device must copy a part of the output, if that is kept. It must
    /// copy every part.
    std::optional<Region> find_output(const std::byte* start, std::uint64_t pitch) const;

    /// Keeps the mirrors. All their transfers must have succeeded, and the output be complete.
    void commit();

   private:
    struct Operand {
      ByteRange range;
      Mirror* mirror;
      bool is_output;
    };

    void add_operand(const ResidentRequest& request);
    void release_mirrors() noexcept;

    ResidentCache& cache_;
    std::vector<Operand> operands_;
    std::vector<Entry*> entries_;
    std::vector<std::unique_ptr<Mirror>> temporary_mirrors_;
    bool is_committed_ = false;
  };

  explicit ResidentCache(Context& context) : context_{context} {}

 private:
  /// Returns an entry that is now in use and contains `range`, or null.
  Entry* acquire_entry(ByteRange range, bool may_create);
  std::unique_ptr<Mirror> try_create_mirror(ByteRange range);

  Context& context_;
  std::mutex mutex_;
  std::list<Entry> entries_;
};

}  // namespace offramp
