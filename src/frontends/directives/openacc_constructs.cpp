// OpenACC's compute and data constructs.
#include <algorithm>
#include <cstdarg>

#include "frontends/directives/data_construct_stack.hpp"
#include "frontends/directives/openacc_devices.hpp"

namespace offramp::directives {
namespace {

/// Returns null for the host. GCC inverts the flags, of which `if` and `self` set the lowest two.
TargetDevice* select_openacc_device(int inverted_flags) {
  return (~inverted_flags & 3) != 0 ? nullptr : get_current_device();
}

/// Reads `count` queue numbers of a `wait` clause. Without arguments, it has `default_queue`.
void wait_for_listed_queues(TargetDevice& device, int waiter, int count, std::va_list& queues) {
  for (; count > 0; --count) {
    const int async = va_arg(queues, int);
    async == default_queue ? device.queues.wait_for_all(waiter)
                           : device.queues.wait_for_queue(async, waiter);
  }
}

/// Reads a list of tags with their values, carries out its waits, and returns the async argument.
int apply_launch_tags(TargetDevice& device, std::va_list& tags) {
  constexpr unsigned dimensions_code = 1;
  constexpr unsigned async_code = 2;
  constexpr unsigned wait_code = 3;
  constexpr int value_follows = 0xffff;
  int async = no_queue;
  while (const unsigned tag = va_arg(tags, unsigned)) {
    const auto operand = static_cast<int>(tag & 0xffff);
    switch (tag >> 28) {
      case dimensions_code:  // a region runs serially
        for (int count = std::popcount(tag & 7); count > 0; --count) va_arg(tags, unsigned);
        break;
      case async_code:
        async = operand == value_follows ? va_arg(tags, int) : operand;
        break;
      case wait_code:
        wait_for_listed_queues(device, async, operand, tags);
        break;
      default:
        throw DirectiveError{"an OpenACC region has the unknown launch tag {:#x}", tag};
    }
  }
  return async;
}

// GCC calls these with variable arguments.
// NOLINTBEGIN(modernize-avoid-variadic-functions)

template <class Work>
void run_with_arguments(std::va_list& arguments, const Work& work) {
  try {
    work();
  } catch (const std::exception& error) {
    exit_with_error(error);
  }
  va_end(arguments);
}

void run_compute_construct(int flags, RegionFunction* function, std::size_t count, void** addresses,
                           const std::size_t* sizes, const unsigned short* kinds, ...) {
  std::va_list tags;
  va_start(tags, kinds);
  run_with_arguments(tags, [&] {
    TargetDevice* device = select_openacc_device(flags);
    if (device == nullptr) return function(static_cast<void*>(addresses));
    const int async = apply_launch_tags(*device, tags);
    MappedConstruct construct{Standard::openacc, Scope::region,
                              decode_clauses({count, addresses, sizes, kinds})};
    device->run_region({function}, construct, count, async);
  });
}

using DataAction = void(TargetDevice& device, WorkBatch& batch, MappedConstruct& construct);

void enter_data(TargetDevice& device, WorkBatch& batch, MappedConstruct& construct) {
  device.enter(batch, construct);
}

void exit_data(TargetDevice& device, WorkBatch& batch, MappedConstruct& construct) {
  device.exit(batch, construct);
}

void update_data(TargetDevice& device, WorkBatch& batch, MappedConstruct& construct) {
  device.update(batch, construct);
}

/// `declare`, and GCC 11's `enter data` and `exit data`, differ only in their clauses.
void enter_or_exit_data(TargetDevice& device, WorkBatch& batch, MappedConstruct& construct) {
  const bool is_exit = std::ranges::any_of(construct.clauses, [](const MapClause& clause) {
    return clause.has(clause_flag::from | clause_flag::release) ||
           clause.role == ClauseRole::detach;
  });
  is_exit ? device.exit(batch, construct) : device.enter(batch, construct);
}

template <DataAction* Action>
void run_data_directive(int flags, std::size_t count, void** addresses, const std::size_t* sizes,
                        const unsigned short* kinds, int async, int wait_count, ...) {
  std::va_list queues;
  va_start(queues, wait_count);
  run_with_arguments(queues, [&] {
    TargetDevice* device = select_openacc_device(flags);
    if (device == nullptr) return;
    wait_for_listed_queues(*device, async, wait_count, queues);
    MappedConstruct construct{Standard::openacc, Scope::dynamic,
                              decode_clauses({count, addresses, sizes, kinds})};
    WorkBatch batch = device->start_batch(async);
    Action(*device, batch, construct);
  });
}

void run_wait_directive(int async, int wait_count, ...) {
  std::va_list queues;
  va_start(queues, wait_count);
  run_with_arguments(queues, [&] {
    TargetDevice* device = get_current_device();
    if (device == nullptr) return;
    if (wait_count == 0) device->queues.wait_for_all(async);
    wait_for_listed_queues(*device, async, wait_count, queues);
  });
}

// NOLINTEND(modernize-avoid-variadic-functions)

/// GCC calls this where a function's `declare` appears, and at the end of its scope.
void run_declare_directive(int flags, std::size_t count, void** addresses, const std::size_t* sizes,
                           const unsigned short* kinds) {
  TargetDevice* device = select_openacc_device(flags);
  if (device == nullptr) return;
  MappedConstruct construct{Standard::openacc, Scope::dynamic,
                            decode_clauses({count, addresses, sizes, kinds})};
  // GCC does not list a `present` clause again at the end, so it must add no reference.
  std::erase_if(construct.clauses, [&](const MapClause& clause) {
    return clause.has(clause_flag::present) &&
           device->find_device_pointer(reinterpret_cast<void*>(clause.address)) != nullptr;
  });
  WorkBatch batch = device->start_batch();
  enter_or_exit_data(*device, batch, construct);
}

constinit thread_local DataConstructStack openacc_data_stack;

void begin_data_construct(int flags, std::size_t count, void** addresses, const std::size_t* sizes,
                          const unsigned short* kinds) {
  openacc_data_stack.begin(select_openacc_device(flags), Standard::openacc,
                           {count, addresses, sizes, kinds});
}

void end_data_construct() { openacc_data_stack.end(); }

}  // namespace

void add_openacc_constructs(EntryPointTable& table) {
  table.add_unguarded("GOACC_parallel_keyed", run_compute_construct);
  table.add_unguarded("GOACC_enter_data", run_data_directive<enter_data>);
  table.add_unguarded("GOACC_exit_data", run_data_directive<exit_data>);
  table.add_unguarded("GOACC_enter_exit_data", run_data_directive<enter_or_exit_data>);
  table.add_unguarded("GOACC_update", run_data_directive<update_data>);
  table.add_unguarded("GOACC_wait", run_wait_directive);
  table.add<run_declare_directive>("GOACC_declare");
  table.add<begin_data_construct>("GOACC_data_start");
  table.add<end_data_construct>("GOACC_data_end");
}

}  // namespace offramp::directives
