// Routes FFTW calls. The program always gets FFTW's own plan; Offramp only records its parameters.
#include "frontends/intercept/loader/engine_link.hpp"
#include "frontends/intercept/loader/fftw_arguments.hpp"
#include "frontends/intercept/loader/fftw_plans.hpp"
#include "frontends/intercept/loader/hooks.hpp"
#include "frontends/intercept/loader/threads.hpp"

namespace offramp::loader {
namespace {

/// The longest planner, in Fortran, has this many arguments.
constexpr std::size_t max_argument_count = 14;

constinit std::atomic<int> planner_threads = 0;

Word read_first_argument(const Hook& hook, const Word* frame) {
  const bool by_reference = fftw_manglings[hook.mangling_index].is_fortran();
  return by_reference ? *reinterpret_cast<const Word*>(frame[0]) : frame[0];
}

void make_plan(const Hook& hook, Word* frame) {
  const FftwMangling& mangling = fftw_manglings[hook.mangling_index];
  Frame copy{};
  for (std::size_t index = 0; index < max_argument_count; ++index) {
    copy.words[Frame::get_integer_word(index)] = frame[Frame::get_integer_word(index)];
  }
  {
    const InternalCallScope internal_call;  // FFTW's planners call one another
    frame[Frame::result] = call_with_frame(hook.original, copy);
  }
  const Word handle =
      mangling.is_fortran() ? read_first_argument(hook, frame) : frame[Frame::result];
  if (handle == 0) return;
  unregister_plan(handle);
  FftCall plan = read_plan(fftw_table[hook.table_row], mangling, frame);
  plan.planner_thread_count = planner_threads;
  if (plan.point_count >= get_min_engine_work()) register_plan(handle, hook.library, plan);
}

Continuation route_execution(Hook& hook, Word* frame) {
  count_call(fft_routine.get_index());
  const FftCall* registered = find_plan(read_first_argument(hook, frame), hook.library);
  if (registered == nullptr) return run_sampled_call(hook, frame);
  FftCall plan = *registered;
  if (fftw_table[hook.table_row].call == FftwCall::execute_on_arrays) {
    plan.input = {0, frame[1]};
    plan.output = {0, frame[2]};
  }
  return route_call(hook, frame, plan.point_count, &plan);
}

[[gnu::noinline]] Continuation route_slow_path(Hook& hook, Word* frame) {
  const FftwCall call = fftw_table[hook.table_row].call;
  if (call == FftwCall::destroy) unregister_plan(read_first_argument(hook, frame));
  if (call == FftwCall::cleanup) unregister_plans(hook.library);
  if (call == FftwCall::set_threads) {
    const bool by_reference = fftw_manglings[hook.mangling_index].is_fortran();
    planner_threads =
        *reinterpret_cast<const int*>(by_reference ? reinterpret_cast<Word*>(frame[0]) : frame);
  }
  if (thread.is_in_internal_call || call > FftwCall::execute_on_arrays) return {hook.original};
  if (call >= FftwCall::execute) return route_execution(hook, frame);
  make_plan(hook, frame);
  return {};
}

}  // namespace

extern "C" Continuation offramp_route_fftw(Hook& hook, Word* frame) {
  if (hook.table_row < fftw_execute_rows && has_private_row() && get_sample_weight(hook) == 0 &&
      find_plan(read_first_argument(hook, frame), hook.library) == nullptr) [[likely]] {
    count_in_private_row(fft_routine.get_index());
    return {hook.original};
  }
  return route_slow_path(hook, frame);
}

}  // namespace offramp::loader
