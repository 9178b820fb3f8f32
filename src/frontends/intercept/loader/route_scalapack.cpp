#include "frontends/intercept/loader/route_scalapack.hpp"

#include "frontends/intercept/loader/engine_link.hpp"
#include "frontends/intercept/loader/hooks.hpp"

namespace offramp::loader {
namespace {

struct BlacsEntry {
  std::atomic<const link_map*> library;
  Blacs blacs;
};

/// A new entry replaces the oldest.
constinit std::array<BlacsEntry, 16> blacs_entries{};
constinit std::size_t blacs_entry_count = 0;

Blacs resolve_blacs(const link_map& library) {
  const ElfObject object{library};
  Blacs blacs{};
  const auto resolve_symbol = [&]<class Function>(Function*& function, std::string_view name) {
    if (const Elf64_Sym* symbol = object.find_symbol(name))
      function = reinterpret_cast<Function*>(object.get_address(*symbol));
  };
  resolve_symbol(blacs.gridinfo, "blacs_gridinfo_");
  resolve_symbol(blacs.igamx2d, "igamx2d_");
  resolve_symbol(blacs.igebs2d, "igebs2d_");
  resolve_symbol(blacs.igebr2d, "igebr2d_");
  return blacs;
}

BlacsEntry* find_blacs_entry(const void* library) {
  const auto entry = std::ranges::find(
      blacs_entries, library, [](const BlacsEntry& other) -> const void* { return other.library; });
  return entry != blacs_entries.end() ? entry : nullptr;
}

/// ScaLAPACK's own calls are steps of a routine that runs on the host.
bool is_called_by_own_library(const Hook& hook, const Word* frame) {
  const auto& library = *static_cast<const link_map*>(hook.library.load());
  const Word caller = frame[Frame::return_address];
  return caller >= library.l_addr && caller < reinterpret_cast<Word>(library.l_ld);
}

/// Returns a reason to run the call on the host that all ranks find without communicating.
std::optional<SkipReason> find_common_reason(const Hook& hook, const Word* frame,
                                             std::uint64_t work) {
  const ScalapackRoutine routine = hook.get_scalapack_routine();
  const bool is_forced = job->settings.mode == OffloadMode::always;
  if (work < (is_forced ? 1 : get_min_distributed_work(routine))) return SkipReason::too_small;
  if (hook.library == nullptr || is_called_by_own_library(hook, frame))
    return SkipReason::inside_host_call;
  if (job->settings.is_skipped[routine.get_counter_index()]) return SkipReason::skipped;
  return std::nullopt;
}

}  // namespace

void register_blacs(const link_map& library) {
  if (ElfObject{library}.find_symbol("pdgemm_") == nullptr) return;
  Blacs blacs = resolve_blacs(library);
  // MKL keeps its BLACS in another library.
  const link_map* other = &library;
  while (other->l_prev != nullptr) other = other->l_prev;
  for (; other != nullptr && !blacs.is_complete(); other = other->l_next)
    blacs = resolve_blacs(*other);
  BlacsEntry* entry = find_blacs_entry(&library);
  if (entry == nullptr) entry = &blacs_entries[blacs_entry_count++ % blacs_entries.size()];
  entry->blacs = blacs;
  entry->library = &library;
}

// In ScaLAPACK 2.2.1, the real p?lacon branches on `est`, which its callers leave uninitialized,
// and deadlocks if ranks disagree. Any hook changes what the stack holds, so set it to 0.
extern "C" Continuation offramp_route_lacon(Hook& hook, Word* frame) {
  constexpr std::size_t estimate_index = 10;
  const auto get_argument = [&](std::size_t index) {
    return reinterpret_cast<int*>(frame[Frame::get_integer_word(index)]);
  };
  const bool is_first_step = *get_argument(estimate_index + 1) == 0;
  if (is_first_step)
    __builtin_memset(get_argument(estimate_index), 0, is_double(hook.routine.precision) ? 8 : 4);
  return {hook.original};
}

extern "C" Continuation offramp_route_scalapack(Hook& hook, Word* frame) {
  if (thread.is_in_internal_call) return {hook.original};
  const ScalapackArguments arguments{hook.get_scalapack_routine(), frame};
  const std::uint64_t work = arguments.compute_work();
  count_call(hook.get_counter_index());
  const auto skip_call = [&](SkipReason reason) {
    if (arguments.is_workspace_query()) reason = SkipReason::workspace_query;
    if (reason != SkipReason::too_small)
      job->routines[hook.get_counter_index()].record_skip_reason(reason);
    return run_sampled_call(hook, frame, reason);
  };
  if (const auto reason = find_common_reason(hook, frame, work)) return skip_call(*reason);
  const BlacsEntry* entry = find_blacs_entry(hook.library);
  if (entry == nullptr || !entry->blacs.is_complete() || entry->blacs.has_64_bit_integers())
    return skip_call(SkipReason::unsupported_blacs);
  const ProcessGrid grid{entry->blacs, arguments.read_context()};
  if (!grid.has_this_rank()) return skip_call(SkipReason::outside_grid);
  const bool must_vote = grid.get_rank_count() > 1 && job->settings.mode != OffloadMode::never;
  if (must_vote && !are_all_ranks_intercepted())
    return skip_call(SkipReason::ranks_not_intercepted);
  if (arguments.is_workspace_query()) {  // lengths are local, so other ranks may make no query
    if (must_vote) GridVote{grid}.cast({to_outcome(SkipReason::workspace_query)});
    return skip_call(SkipReason::workspace_query);
  }
  return route_distributed_call(hook, frame, work, grid);
}

}  // namespace offramp::loader
