// Functions that the BLAS, LAPACK and FFT entry points share.
#pragma once

#include "frontends/api/arguments.hpp"
#include "offload/plan/resident_plan.hpp"

namespace offramp::api {

inline std::int32_t get_type_code(Precision precision) {
  return OFFRAMP_TYPE(is_complex(precision) ? 'c' : 'f',
                      static_cast<int>(get_element_bytes(precision)));
}

struct SubmittedPlan {
  std::vector<Command> launches;
  DeviceRange scratch;
  Event done;
};

/// Builds the plan for `call`, whose locations are in `arrays`, and enqueues their uploads and its
/// launches. If it throws, nothing is enqueued.
inline SubmittedPlan submit_plan(OpenStream& open_stream, ArrayArguments& arrays,
                                 const Command& call, bool allows_packing = true) {
  std::optional<ResidentPlan> plan =
      build_resident_plan(open_stream.device->context, call, allows_packing);
  if (!plan)
    fail(ErrorCode::unsupported,
         "the device lacks the routine's library, or does not support these options and sizes");
  SubmittedPlan submitted{std::move(plan->launches)};
  try {
    if (plan->scratch_bytes > 0) submitted.scratch = arrays.add_scratch(plan->scratch_bytes);
  } catch (const Error& error) {
    if (error.get_code() != ErrorCode::out_of_memory || !std::holds_alternative<BlasCall>(call))
      throw;
    return submit_plan(open_stream, arrays, call, false);
  }
  for (Command& launch : submitted.launches) {
    launch = relocate_command(submitted.scratch.get_location(), launch);
    check_command(launch);
  }
  arrays.copy_in();
  for (const Command& launch : submitted.launches)
    submitted.done = open_stream.stream.submit(launch);
  return submitted;
}

/// Counts an offloaded call of `routine` for the report.
inline void count_call(JobState& job, Routine routine) {
  ++job.counts.front()[routine.get_index()];
  ++job.routines[routine.get_index()].offloaded;
}

}  // namespace offramp::api
