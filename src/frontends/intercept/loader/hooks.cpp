#include "frontends/intercept/loader/hooks.hpp"

#include <algorithm>

#include "calls/fftw_table.hpp"
#include "calls/lapack_encode.hpp"
#include "calls/other_routines.hpp"
#include "frontends/intercept/loader/job_client.hpp"
#include "frontends/intercept/loader/timed_call.hpp"

extern "C" {
constinit std::array<std::atomic<void*>, OFFRAMP_THUNK_COUNT> offramp_targets{};
[[gnu::visibility("hidden")]] extern std::array<std::array<std::byte, OFFRAMP_THUNK_BYTES>,
                                                OFFRAMP_THUNK_COUNT> offramp_thunks;
[[gnu::visibility("hidden")]] void offramp_enter_blas();
[[gnu::visibility("hidden")]] void offramp_enter_cblas();
[[gnu::visibility("hidden")]] void offramp_enter_level2();
[[gnu::visibility("hidden")]] void offramp_enter_cblas_level2();
[[gnu::visibility("hidden")]] void offramp_enter_lapack();
[[gnu::visibility("hidden")]] void offramp_enter_lapacke();
[[gnu::visibility("hidden")]] void offramp_enter_other();
[[gnu::visibility("hidden")]] void offramp_enter_scalapack();
[[gnu::visibility("hidden")]] void offramp_enter_lacon();
[[gnu::visibility("hidden")]] void offramp_enter_fftw_execute();
[[gnu::visibility("hidden")]] void offramp_enter_fftw();
[[gnu::visibility("hidden")]] void offramp_enter_array_fft();
}

namespace offramp::loader {

constinit std::array<Hook, OFFRAMP_THUNK_COUNT> hooks{};

namespace {

/// Half of `hooks`. Routines that are only timed have their own, so they cannot exhaust the other.
struct HookPool {
  static constexpr std::size_t capacity = OFFRAMP_THUNK_COUNT / 2;

  std::span<Hook> get_used() const { return {first, std::min(allocation_count.load(), capacity)}; }

  /// Allocates round-robin, so that a released hook is reused as late as possible.
  Hook* find_free_hook() {
    for (std::size_t attempt = 0; attempt < capacity; ++attempt) {
      Hook& hook = first[allocation_count++ % capacity];
      if (hook.library == nullptr) return &hook;
    }
    return nullptr;
  }

  Hook* first;
  std::atomic<std::size_t> allocation_count = 0;
};

constinit HookPool offloadable_hooks{hooks.data()};
constinit HookPool other_hooks{hooks.data() + HookPool::capacity};

/// From a library's base to its dynamic section, which follows its code. A free entry has no end.
struct CodeRange {
  std::atomic<std::uint64_t> start;
  std::atomic<std::uint64_t> end;
};

constinit std::array<CodeRange, 16> lapack_ranges{};

void add_lapack_range(const link_map& library) {
  for (CodeRange& range : lapack_ranges) {
    if (range.end != 0) continue;
    range.start = library.l_addr;
    range.end = reinterpret_cast<std::uint64_t>(library.l_ld);
    return;
  }
}

/// A symbol to intercept if a library defines it.
struct CandidateSymbol {
  std::uint32_t hash;
  Routine routine;
  std::uint8_t mangling;
  std::uint8_t fftw_row;

  constexpr SymbolName get_name() const {
    return routine == fft_routine ? get_fftw_name(fftw_table[fftw_row], fftw_manglings[mangling])
                                  : SymbolName{routine, mangling_table[mangling]};
  }
};

constexpr void for_each_candidate(auto visit) {
  for (const Routine routine : linear_algebra_routines) {
    for (std::uint8_t index = 0; const SymbolMangling& mangling : mangling_table) {
      if (mangling.applies_to(routine)) {
        visit(CandidateSymbol{0, routine, index});
      }
      ++index;
    }
  }
  for (std::size_t i = 0; i < fftw_table.size() * fftw_manglings.size(); ++i) {
    visit(CandidateSymbol{0, fft_routine, static_cast<std::uint8_t>(i / fftw_table.size()),
                          static_cast<std::uint8_t>(i % fftw_table.size())});
  }
}

constexpr std::size_t candidate_count = [] {
  std::size_t count = 0;
  for_each_candidate([&](CandidateSymbol) { ++count; });
  return count;
}();

// Filled at startup, in microseconds, because it exceeds compilers' constexpr evaluation limits.
constinit std::array<CandidateSymbol, candidate_count> candidates{};

[[gnu::constructor]] void hash_names() {
  for_each_candidate([next = candidates.data()](CandidateSymbol candidate) mutable {
    candidate.hash = compute_gnu_hash(candidate.get_name().view());
    *next++ = candidate;
  });
}

/// Calls `visit(candidate, symbol)` for each definition, until it returns false.
template <class Visitor>
bool for_each_definition(const ElfObject& object, const Visitor& visit) {
  for (const CandidateSymbol& candidate : candidates) {
    if (!object.may_define(candidate.hash)) continue;
    // A bare "dgemm" may be an unrelated function, so require "DGEMM" too, as in MKL. The same test
    // applies to LAPACKE: only MKL's bypasses the Fortran symbols.
    if (candidate.routine != fft_routine &&
        (&mangling_table[candidate.mangling] == &bare_mangling ||
         is_lapacke(mangling_table[candidate.mangling].convention)) &&
        object.find_symbol(SymbolName{candidate.routine, upper_case_mangling}.view()) == nullptr) {
      continue;
    }
    const SymbolName name = candidate.get_name();
    for (Elf64_Sym* symbol = nullptr;
         (symbol = object.find_symbol(name.view(), symbol)) != nullptr;) {
      if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && !visit(candidate, *symbol)) return false;
    }
  }
  return true;
}

void set_lapack_size_words(Hook& hook) {
  std::uint8_t m = 0;
  std::uint8_t n = 0;
  std::uint8_t nrhs = 0;
  std::uint8_t lwork = 0;
  const Convention convention = mangling_table[hook.mangling_index].convention;
  for_each_argument(hook.routine, convention, [&](Argument argument, std::size_t word) {
    if (argument == Argument::m) m = word;
    if (argument == Argument::n) n = word;
    if (argument == Argument::nrhs) nrhs = word;
    if (argument == Argument::lwork) lwork = word;
  });
  const bool is_solve = nrhs != 0 && hook.routine.get_lapack_row().factor_use == FactorUse::apply;
  const std::uint8_t third_size = is_solve ? nrhs : n;
  hook.size_words = {has_argument(hook.routine, Argument::m) ? m : n, n, third_size, third_size};
  hook.lwork_word = lwork != 0 ? lwork : n;
  hook.sizes_by_value = is_lapacke(convention);
}

void set_blas_size_words(Hook& hook) {
  const Convention convention = mangling_table[hook.mangling_index].convention;
  std::array<std::uint8_t, 3> words{};  // m, n, k
  for_each_parameter(hook.routine, convention, [&](Parameter parameter, ArgumentSlot slot) {
    if (parameter == Parameter::m) words[0] = slot.word;
    if (parameter == Parameter::n) words[1] = slot.word;
    if (parameter == Parameter::k) words[2] = slot.word;
  });
  const auto [m, n, k] = words;
  const auto& signature = hook.routine.get_blas_row().signature;
  hook.size_words = {signature.has(Parameter::m) ? m : n, n, k, k};
  if (!signature.has(Parameter::k))
    hook.size_words = {hook.size_words[0], n, hook.size_words[0], n};
  hook.sizes_by_value = convention == Convention::cblas;
}

// R identifies its BLAS by calling dladdr on dgemm, so dgemm needs an address inside its own
// library: a trampoline to the thunk, in the padding of the last code page.
class TrampolineAllocator {
 public:
  TrampolineAllocator(const ElfObject& object, const Segments& segments,
                      const Elf64_Phdr& symbol_segment)
      : base_{object.get_link_map().l_addr}, segments_{segments}, symbol_segment_{symbol_segment} {}

  /// Returns a trampoline that jumps to `thunk`, or `thunk` itself if none can be written.
  void* allocate(void* thunk, const void* original) {
    struct [[gnu::packed]] Jump {
      std::array<std::uint8_t, 10> code{0xf3, 0x0f, 0x1e,
                                        0xfa, 0xff, 0x25};  // endbr64; jmp *0(%rip)
      void* target;
    };
    const Elf64_Phdr* code = segments_.find_containing(original);
    if (code == nullptr) return thunk;
    const std::uint64_t end = base_ + code->p_vaddr + code->p_memsz;
    if (used_bytes_ + sizeof(Jump) > -end % page_bytes) return thunk;
    if (!segments_.set_writable(*code, true)) return thunk;
    auto* trampoline = reinterpret_cast<Jump*>(end + used_bytes_);
    *trampoline = {.target = thunk};
    used_bytes_ += sizeof(Jump);
    segments_.set_writable(*code, code == &symbol_segment_);
    return trampoline;
  }

 private:
  std::uint64_t base_;
  const Segments& segments_;
  const Elf64_Phdr& symbol_segment_;  // being patched, so it must stay writable
  std::uint64_t used_bytes_ = 0;
};

/// Makes `enter` the entry point of `hook`, and returns its thunk.
void* activate_hook(Hook& hook, const ElfObject& object, void* original, void (*enter)()) {
  hook.original = original;
  hook.timing_credit = max_timing_credit;
  hook.library = &object.get_link_map();
  offramp_targets[&hook - hooks.data()] = reinterpret_cast<void*>(enter);
  return &offramp_thunks[&hook - hooks.data()];
}

/// Returns the new hook's thunk, or null if no hook is free.
void* add_hook(const ElfObject& object, const CandidateSymbol& candidate, void* original) {
  Hook* hook = offloadable_hooks.find_free_hook();
  if (hook == nullptr) return nullptr;
  hook->routine = candidate.routine;
  hook->is_distributed = false;
  hook->mangling_index = candidate.mangling;
  hook->table_row = candidate.fftw_row;
  if (candidate.routine.is_blas()) set_blas_size_words(*hook);
  if (candidate.routine.is_lapack()) set_lapack_size_words(*hook);
  hook->min_work = 0;
  hook->is_probed = false;
  hook->engine_data = nullptr;
  hook->counter_index = candidate.routine.get_index();
  auto* enter = hook->sizes_by_value ? offramp_enter_cblas : offramp_enter_blas;
  if (candidate.routine.is_level2())
    enter = hook->sizes_by_value ? offramp_enter_cblas_level2 : offramp_enter_level2;
  if (candidate.routine.is_lapack())
    enter = hook->sizes_by_value ? offramp_enter_lapacke : offramp_enter_lapack;
  if (candidate.routine == fft_routine)
    enter =
        candidate.fftw_row < fftw_execute_rows ? offramp_enter_fftw_execute : offramp_enter_fftw;
  return activate_hook(*hook, object, original, enter);
}

void add_scalapack_hooks(const ElfObject& object) {
  for (ScalapackRoutine routine; routine.index < scalapack_routine_count; ++routine.index) {
    const SymbolName name{get_counter_name(routine.get_counter_index()).view(), "_"};
    Elf64_Sym* symbol = object.find_symbol(name.view());
    Hook* hook = symbol != nullptr ? offloadable_hooks.find_free_hook() : nullptr;
    if (hook == nullptr) continue;
    hook->routine = routine.get_serial();
    hook->is_distributed = true;
    hook->table_row = routine.index;
    hook->engine_data = nullptr;
    void* thunk =
        activate_hook(*hook, object, object.get_address(*symbol), offramp_enter_scalapack);
    symbol->st_value = reinterpret_cast<Elf64_Addr>(thunk) - object.get_link_map().l_addr;
  }
}

void add_lacon_hooks(const ElfObject& object) {
  for (const auto& [name, precision] :
       {std::pair{"pslacon_", Precision::s}, {"pdlacon_", Precision::d}}) {
    Elf64_Sym* symbol = object.find_symbol(name);
    Hook* hook = symbol != nullptr ? other_hooks.find_free_hook() : nullptr;
    if (hook == nullptr) continue;
    hook->routine.precision = precision;
    void* thunk = activate_hook(*hook, object, object.get_address(*symbol), offramp_enter_lacon);
    symbol->st_value = reinterpret_cast<Elf64_Addr>(thunk) - object.get_link_map().l_addr;
  }
}

/// Hooks each routine that has no hook yet, so that its time is known.
void add_other_hooks(const ElfObject& object) {
  const std::uint64_t base = object.get_link_map().l_addr;
  const auto first_thunk = reinterpret_cast<std::uint64_t>(offramp_thunks.data());
  for (Elf64_Sym& symbol : object.get_symbols()) {
    if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
        base + symbol.st_value - first_thunk < sizeof offramp_thunks)
      continue;
    const std::string_view symbol_name = object.get_symbol_name(symbol);
    const std::string_view name = parse_routine_name(symbol_name);
    if (name.empty() || name == "dgemm") continue;  // its symbol points to a trampoline
    Hook* hook = other_hooks.find_free_hook();
    if (hook == nullptr) return;
    hook->other_symbol = &symbol_name.front();
    hook->other_counter = nullptr;
    void* thunk = activate_hook(*hook, object, object.get_address(symbol), offramp_enter_other);
    symbol.st_value = reinterpret_cast<Elf64_Addr>(thunk) - base;
  }
}

}  // namespace

std::span<Hook> get_used_hooks() { return offloadable_hooks.get_used(); }

bool is_in_lapack_library(std::uint64_t address) {
  return std::ranges::any_of(lapack_ranges, [&](const CodeRange& range) {
    return address < range.end && address >= range.start;
  });
}

bool install_hooks(const ElfObject& object) {
  const bool has_offloadable = !for_each_definition(object, [](auto&&...) { return false; });
  const bool is_scalapack = object.find_symbol("pdgemm_") != nullptr;
  if (!has_offloadable && !is_scalapack) return false;
  JobState* state = get_job_state();
  if (state == nullptr || !join_job(*state)) return false;

  const Segments segments{object};
  const Elf64_Phdr* symbol_segment = segments.find_containing(&object.get_symbol(0));
  if (symbol_segment == nullptr || !segments.set_writable(*symbol_segment, true)) {
    job->locked_libraries.add(object.get_path());
    return false;
  }
  std::array<bool, library_group_names.size()> has_group{};
  TrampolineAllocator trampolines{object, segments, *symbol_segment};
  for_each_definition(object, [&](const CandidateSymbol& candidate, Elf64_Sym& symbol) {
    void* original = object.get_address(symbol);
    void* entry = add_hook(object, candidate, original);
    if (entry == nullptr) return false;
    if (candidate.routine == Routine{Family::gemm, Precision::d})
      entry = trampolines.allocate(entry, original);
    has_group[get_library_group(candidate.routine)] = true;
    symbol.st_value = reinterpret_cast<Elf64_Addr>(entry) - object.get_link_map().l_addr;
    return true;
  });
  if (is_scalapack) add_scalapack_hooks(object);
  if (is_scalapack) add_lacon_hooks(object);
  bool& has_lapack = has_group[get_library_group({Family::gesv})];
  has_lapack |= is_scalapack;
  if (has_lapack || has_group[get_library_group({Family::gemm})]) add_other_hooks(object);
  if (has_lapack) add_lapack_range(object.get_link_map());
  segments.set_writable(*symbol_segment, false);
  for (std::size_t group = 0; group < has_group.size(); ++group) {
    if (has_group[group]) job->libraries[group].add(object.get_path());
  }
  return true;
}

InstalledHook add_array_fft_hook(const ElfObject& object, void* original) {
  JobState* state = get_job_state();
  if (state == nullptr || !join_job(*state)) return {};
  auto* thunk = static_cast<decltype(offramp_thunks)::pointer>(
      add_hook(object, {.routine = fft_routine}, original));
  if (thunk == nullptr) return {};
  const std::size_t index = thunk - offramp_thunks.data();
  offramp_targets[index] = reinterpret_cast<void*>(offramp_enter_array_fft);
  return {&hooks[index], thunk};
}

void release_hooks(const link_map& library) {
  for (const HookPool* pool : {&offloadable_hooks, &other_hooks}) {
    for (Hook& hook : pool->get_used()) {
      if (hook.library == &library) hook.library = nullptr;
    }
  }
  for (CodeRange& range : lapack_ranges) {
    if (range.end == reinterpret_cast<std::uint64_t>(library.l_ld)) range.end = 0;
  }
}

}  // namespace offramp::loader
