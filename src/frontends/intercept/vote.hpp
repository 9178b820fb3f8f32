// How the ranks of a grid agree on a ScaLAPACK call. The loader module votes for a rank whose
// engine cannot, so this needs no libc.
#pragma once

#include <array>
#include <optional>

#include "calls/process_grid.hpp"
#include "job/state.hpp"

namespace offramp {

/// Why a rank cannot continue to offload a call, or nothing if it can.
using Objection = std::optional<Outcome>;

struct Ballot {
  Objection objection;
  std::uint32_t argument_hash = 0;  ///< ranks must agree on it
  std::uint64_t token = 0;          ///< 62 bits from the root; 0 on the other ranks
};

class GridVote {
 public:
  explicit GridVote(const ProcessGrid& process_grid) : grid{process_grid} {}

  /// Collective, and a barrier. All ranks get the same result, with an objection if any had one.
  Ballot cast(const Ballot& ballot) {
    constexpr std::int32_t mask = 0x7fff'ffff;
    const auto truncate = [](std::uint64_t bits) { return static_cast<std::int32_t>(bits & mask); };
    std::array values{ballot.objection ? std::to_underlying(*ballot.objection) + 1 : 0,
                      truncate(ballot.argument_hash), truncate(~ballot.argument_hash),
                      truncate(ballot.token), truncate(ballot.token >> 31)};
    grid.reduce_to_maximum(values);
    has_voted_ = true;
    const auto [code, max_hash, max_complement, low_token, high_token] = values;
    if (code != 0) return {static_cast<Outcome>(code - 1)};
    if (max_hash != mask - max_complement) return {to_outcome(SkipReason::invalid_arguments)};
    return {.token = (static_cast<std::uint64_t>(high_token) << 31) | low_token};
  }

  bool has_voted() const { return has_voted_; }

  const ProcessGrid& grid;

 private:
  bool has_voted_ = false;
};

}  // namespace offramp
