// Messages from a job's processes to `offramp run`, one request per connection. Needs no libc.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/cpu_allocation.hpp"
#include "base/fixed_string.hpp"

namespace offramp {

/// Holds the name of the job's socket.
inline constexpr std::string_view job_variable = "OFFRAMP_JOB";

struct JobRequest {
  enum class Kind : std::uint8_t {
    state,    ///< reply: one byte, with the JobState's file descriptor
    log,      ///< reply: one byte, once `text` is on the job's standard error
    assign,   ///< reply: the DeviceMask of the rank in `rank_info`
    device,   ///< hands the connection over to the server of `device`
    start,    ///< no reply; starts the servers of the caller's GPUs
    trace,    ///< reply: one byte, with the Trace's file descriptor
    regions,  ///< reply: a RegionsReply
    results,  ///< reply: one byte, with the ResultTable's file descriptor if ranks can share one
  };

  Kind kind = Kind::state;
  std::size_t device = 0;  ///< index in the job's device list
  CpuAllocation cores{};   ///< the caller's
  MpiRankInfo rank_info;
  FixedString<800> text;  ///< for `device`: the caller's `get_visible_gpus()`
};

struct RegionsReply {
  bool offers_workers = false;
  bool hides_gpus = false;
  int gpu = -1;       ///< ordinal of the rank's GPU
  int exit_code = 0;  ///< nonzero if the process must exit
};

/// libgomp's default device. The loader module fills in the digits.
inline constexpr std::array<std::string_view, 2> gpu_number_variables{"ACC_DEVICE_NUM",
                                                                      "OMP_DEFAULT_DEVICE"};
inline constexpr std::string_view unset_gpu_number = "000";

/// Bit i represents index i in the job's device list.
using DeviceMask = std::uint32_t;

}  // namespace offramp
