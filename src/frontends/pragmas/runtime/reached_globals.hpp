// Synchronizes the globals that a block uses only through functions between host and device.
//
// Plain inout would overwrite the device's own state, and concurrent host writes. So each side's
// value is copied only if the other side's is unchanged.
#pragma once

#include <offramp/detail/pragma.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <vector>

namespace offramp::pragmas {

class ReachedGlobals {
 public:
  /// Returns null if the pragma's own clauses suffice. `reach` may be null.
  static std::shared_ptr<ReachedGlobals> find(const offramp_pragma& pragma,
                                              const offramp_reach* reach, int device_number);

  /// Returns the pragma with the transfers added. They point into this object.
  const offramp_pragma& get_pragma() const { return pragma_; }

  /// Requires that the offload has succeeded.
  void write_back();

 private:
  struct Transfer {
    offramp_global global;
    std::shared_ptr<const std::string> sent;  ///< null if the device is up to date
    std::string received;
  };

  void add_transfer(const offramp_global& global, std::shared_ptr<const std::string> sent);

  offramp_pragma pragma_{};
  int device_number_ = 0;
  std::uint64_t sequence_number_ = 0;
  std::deque<Transfer> transfers_;
  std::deque<offramp_section> sections_;
  std::vector<offramp_variable> variables_;
  std::vector<offramp_item> items_;
};

}  // namespace offramp::pragmas
