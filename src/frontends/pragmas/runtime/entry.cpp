// Entry points, and the handling of `if`, `optional` and `status` when an offload cannot run.
#include <dlfcn.h>

#include <cstdlib>
#include <cstring>
#include <deque>

#include "base/text.hpp"
#include "frontends/pragmas/runtime/data_mapper.hpp"
#include "frontends/pragmas/runtime/environment.hpp"
#include "frontends/pragmas/runtime/signal_table.hpp"
#include "frontends/pragmas/runtime/usage_error.hpp"

namespace offramp::pragmas {
namespace {

const bool is_in_worker = ::dlsym(RTLD_DEFAULT, "offramp_is_worker") != nullptr;
SignalTable& signals = *new SignalTable;

[[noreturn]] void exit_with_error(const std::string& location, const std::string& cause) {
  std::fflush(stdout);
  log_message(fmt::format("{}: {}", location, cause));
  std::exit(EXIT_FAILURE);
}

std::string format_location(const offramp_pragma& pragma) {
  return pragma.line == 0 ? pragma.file : fmt::format("{}:{}", pragma.file, pragma.line);
}

int resolve_target(long target) {
  if (target < -1)
    throw UsageError{"invalid target number {}; write target(mic) or target(mic:n) with n >= 0",
                     target};
  return target < 0 || get_worker_ordinals().empty()
             ? 0
             : static_cast<int>(target % std::ssize(get_worker_ordinals()));
}

/// A block stores all its scalars on exit, so it gets copies: other threads may use the originals.
void run_on_host(const offramp_pragma& pragma) {
  if (pragma.block == nullptr) return;
  struct alignas(64) CacheLine {
    std::array<char, 64> bytes;
  };
  struct Copy {
    void* variable;
    std::size_t bytes;
    std::vector<CacheLine> before;
    std::vector<CacheLine> after;
  };
  std::deque<Copy> copies;
  std::vector<void*> addresses;
  for (const auto& [address, bytes, traits] : get_variables(pragma)) {
    void*& bound = addresses.emplace_back(const_cast<void*>(address));
    if ((traits & OFFRAMP_IS_IN_PLACE) != 0) continue;
    std::vector<CacheLine> value((bytes / sizeof(CacheLine)) + 1);
    std::memcpy(value.data(), bound, bytes);
    bound = copies.emplace_back(bound, bytes, value, value).after.data();
  }
  pragma.block(addresses.data());
  for (const auto& [variable, bytes, before, after] : copies) {
    if (std::memcmp(before.data(), after.data(), bytes) != 0)
      std::memcpy(variable, after.data(), bytes);
  }
}

_Offload_result to_offload_result(offramp_status status) {
  switch (status) {
    case OFFRAMP_UNAVAILABLE:
    case OFFRAMP_FORKED:
      return OFFLOAD_UNAVAILABLE;
    case OFFRAMP_OUT_OF_MEMORY:
      return OFFLOAD_OUT_OF_MEMORY;
    case OFFRAMP_DEVICE_LOST:
      return OFFLOAD_PROCESS_DIED;
    default:
      return OFFLOAD_ERROR;
  }
}

_Offload_status run_on_device(const offramp_pragma& original, const offramp_reach* reach,
                              int number, const Offloads& awaited) {
  if (original.signal == nullptr) {
    for (const auto& earlier : awaited) earlier->finish();
  }
  const auto globals = ReachedGlobals::find(original, reach, number);
  const offramp_pragma& pragma = globals ? globals->get_pragma() : original;
  if (pragma.signal != nullptr) {
    const auto started = std::make_shared<Offload>(pragma, number);
    started->reached_globals = globals;
    started->start(pragma, Coprocessor::get_or_open(number, pragma.file), awaited);
    signals.add(number, *pragma.signal, started);
    return started->report.status;
  }
  Offload synchronous{pragma, number};
  const bool is_wait_only =
      pragma.block == nullptr && pragma.item_count == 0 && pragma.wait_count > 0;
  if (!is_wait_only) synchronous.run(pragma, Coprocessor::get_or_open(number, pragma.file));
  if (globals) globals->write_back();
  return synchronous.report.status;
}

_Offload_status execute_pragma(const offramp_pragma& pragma, const offramp_reach* reach) {
  if (is_in_worker) return run_on_host(pragma), _Offload_status{OFFLOAD_DISABLED, -1, 0, 0};
  const int number =
      pragma.condition != 0 || pragma.target >= 0 ? resolve_target(pragma.target) : 0;
  const Offloads awaited = signals.extract(number, pragma);
  _Offload_status status{OFFLOAD_DISABLED, -1, 0, 0};
  std::shared_ptr<Offload> skipped;
  try {
    if (pragma.condition != 0) return run_on_device(pragma, reach, number, awaited);
  } catch (const Error& error) {
    if (error.status() == OFFRAMP_NOT_MAPPED || error.status() == OFFRAMP_BAD_ARGUMENT) throw;
    if (pragma.is_optional == 0) skipped = std::make_shared<Offload>(pragma, number, error);
    status.result = to_offload_result(error.status());
    if (status.result != OFFLOAD_UNAVAILABLE) status.device_number = number;
    if (pragma.is_optional == 0 && pragma.status == nullptr) {
      exit_with_error(
          format_location(pragma),
          fmt::format("the offload to mic:{} is mandatory, and failed: {}", number, error.what()));
    }
  }
  if (pragma.condition == 0 || pragma.is_optional != 0) {
    for (const auto& earlier : awaited) earlier->finish();  // their failures have no fallback
    run_on_host(pragma);
  }
  if (pragma.signal != nullptr) signals.add(number, *pragma.signal, skipped);
  return status;
}

template <class Work>
int run_or_exit(const char* function, const Work& work) try {
  return work();
} catch (const std::exception& error) {
  exit_with_error(function, error.what());
}

}  // namespace
}  // namespace offramp::pragmas

using namespace offramp::pragmas;

void offramp_run_pragma(const offramp_pragma* pragma) {
  offramp_run_pragma_reaching(pragma, nullptr);
}

void offramp_run_pragma_reaching(const offramp_pragma* pragma, const offramp_reach* reach) try {
  const _Offload_status status = execute_pragma(*pragma, reach);
  if (pragma->status != nullptr) *pragma->status = status;
} catch (const std::exception& error) {
  exit_with_error(format_location(*pragma), error.what());
}

long offramp_count_rows(const char* name, long length, long row_length) {
  if (row_length == 0) return 0;
  if (length % row_length == 0) return length / row_length;
  exit_with_error("#pragma offload",
                  fmt::format("'{0}' has length({1}), which counts elements and is not a multiple "
                              "of its row length {2}; to count rows, write {0}[0:rows]",
                              name, length, row_length));
}

int _Offload_number_of_devices() {
  return run_or_exit(__func__, [] { return static_cast<int>(get_worker_ordinals().size()); });
}

int _Offload_get_device_number() { return get_current_device_number(); }

int _Offload_get_physical_device_number() {
  const int number = get_current_device_number();
  return number < 0 ? number
                    : run_or_exit(__func__, [&] { return get_worker_ordinals().at(number); });
}

int _Offload_signaled(int device, const volatile void* tag) {
  return run_or_exit(__func__, [&] {
    return is_in_worker || signals.is_complete(resolve_target(device), offramp::to_address(tag))
               ? 1
               : 0;
  });
}

int _Offload_find_associated_mic_memory(int device, const void* host, void** host_start,
                                        unsigned long* bytes, void** device_start,
                                        unsigned long* start_offset, int* is_static) {
  if (is_in_worker || _Offload_number_of_devices() == 0) return 0;
  return run_or_exit(__func__, [&, caller = __builtin_return_address(0)] {
    const auto found = Coprocessor::get_or_open(resolve_target(device), caller)
                           .host_associations.find(offramp::to_address(host), 0, "host");
    if (!found) return 0;
    *host_start = reinterpret_cast<void*>(found->start);
    *bytes = found->bytes;
    *device_start = reinterpret_cast<void*>(found->value->address);
    *start_offset = 0;
    *is_static = 0;
    return static_cast<int>(found->reference_count);
  });
}

void _Offload_report(int level) {
  run_or_exit(__func__, [&] { return set_report_level(level), 0; });
}
