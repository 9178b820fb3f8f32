// Notices that a thread passes the same data again. It only samples, so it decides what is worth
// keeping on a device and what that will save, and never whether a copy is current.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "offload/cost_model.hpp"
#include "offload/plan/host_matrix.hpp"
#include "runtime/residency/resident_cache.hpp"

namespace offramp {

/// False for a small matrix, and for one that has much else between its columns.
bool is_cacheable(const HostMatrix& matrix);

struct RecurringOperand {
  ResidentRequest request;
  double unchanged_share = 0;
  double repeat_count = 0;        ///< earlier calls with this data, which amortize one upload
  bool has_wide_padding = false;  ///< a whole page may lie between its columns
};

/// What a call's history says about its operands. It depends on no clock and no other thread.
struct Residency {
  std::vector<RecurringOperand> inputs;
  ByteRange output;  ///< empty unless the result should stay on the device

  std::vector<ResidentRequest> list_requests() const;
  bool saves_uploads() const {
    return std::ranges::any_of(inputs, [](const auto& input) { return input.unchanged_share > 0; });
  }

  /// Replaces the uploads of resident operands in `load` with the cost of their proofs.
  void apply_savings(const CostModel& model, Workload& load) const;
};

/// One for each thread. It is trivially destructible.
class OperandHistory {
 public:
  /// Before each call. `should_track` is set wherever tracking would be worthwhile.
  Residency observe_inputs(const MathCall& call);

  /// Drops operands whose padding cannot be read, and clears `should_track` where it is impossible.
  void check_memory(Residency& residency, WriteTracker& tracker);

  /// After a call that a device has computed.
  void observe_output(const MathCall& call, const Residency& residency);

 private:
  struct Sample {
    std::uint64_t address;
    std::uint64_t value;
  };

  struct Entry {
    ByteRange range;
    std::array<Sample, 24> samples;
    std::uint64_t last_use;
    double repeat_count;
    int credit;  ///< how many more changes it stays cached for, after it has recurred
    bool is_output;
    std::optional<bool> can_track;
  };

  RecurringOperand observe_input(const HostMatrix& operand);
  Entry& record_entry(const HostMatrix& operand);

  std::array<Entry, 16> entries_{};
  std::uint64_t use_count_ = 0;
  int unused_output_count_ = 0;
};

}  // namespace offramp
