// OpenMP's target constructs.
#include <climits>

#include "base/text.hpp"
#include "frontends/directives/data_construct_stack.hpp"
#include "frontends/directives/entry_points.hpp"
#include "frontends/directives/openmp_devices.hpp"

namespace offramp::directives {
namespace {

/// Returns null for the host.
TargetDevice* select_construct_device(int number) {
  if (number == Libgomp::host_device) return nullptr;
  if (number == Libgomp::default_device) number = get_default_device();
  if (is_worker_number(number)) return &region_runtime->get_device(number);
  if (is_host_number(number)) return nullptr;
  const std::string cause = fmt::format("a target construct selects device {}, but there are {}",
                                        number, region_runtime->get_device_count());
  if (number < 0 || region_runtime->is_mandatory) throw DirectiveError{"{}", cause};
  static constinit std::atomic<bool> has_warned = false;
  if (!has_warned.exchange(true)) log_message(cause + "; it runs on the host");
  return nullptr;
}

/// `settings` is a list of words: an id with a value in its upper bits, or in the next word.
unsigned find_thread_limit(void** settings) {
  constexpr std::intptr_t value_follows = 1 << 7;
  constexpr std::intptr_t thread_limit_for_any_device = 2 << 8;
  while (settings != nullptr && *settings != nullptr) {
    const auto id = reinterpret_cast<std::intptr_t>(*settings++);
    const auto value =
        (id & value_follows) != 0 ? reinterpret_cast<std::intptr_t>(*settings++) : id >> 16;
    if ((id & 0xffff & ~value_follows) == thread_limit_for_any_device && value > 0)
      return std::min<std::intptr_t>(value, INT_MAX);
  }
  return 0;
}

/// Points the firstprivate clauses to copies, which it returns, for a region that starts later.
std::vector<std::vector<char>> capture_firstprivate_data(MapClauses& clauses) {
  std::vector<std::vector<char>> copies;
  for (MapClause& clause : clauses) {
    if (clause.role != ClauseRole::firstprivate) continue;
    const auto* source = reinterpret_cast<const char*>(clause.address);
    clause.address = to_address(copies.emplace_back(source, source + clause.bytes).data());
  }
  return copies;
}

void defer_region(TargetDevice& device, const Region& region, MappedConstruct construct,
                  std::size_t argument_count, void** depend) {
  struct State {
    MappedConstruct construct;
    std::vector<std::vector<char>> firstprivate_data{};
    Event done{};
  };
  const auto state = std::make_shared<State>(std::move(construct));
  if (depend != nullptr)
    state->firstprivate_data = capture_firstprivate_data(state->construct.clauses);
  region_runtime->tasks.defer(
      depend,
      [&device, region, state, argument_count] {
        WorkBatch batch = device.start_batch();
        device.enter(batch, state->construct, region.function);
        state->done = RegionDevice::run(device.worker.get_background_stream(), region,
                                        list_arguments(state->construct.clauses, argument_count));
      },
      [&device, state] {
        state->done.wait();
        WorkBatch batch = device.start_batch();
        device.exit(batch, state->construct);
      });
}

void run_target_region(int number, RegionFunction* function, std::size_t count, void** addresses,
                       const std::size_t* sizes, const unsigned short* kinds, unsigned flags,
                       void** depend, void** settings) {
  TargetDevice* device = select_construct_device(number);
  if (device == nullptr) {
    if (depend != nullptr) region_runtime->tasks.record_host_task();
    return region_runtime->libgomp.run_target(Libgomp::host_device, function, count, addresses,
                                              sizes, kinds, flags, depend, settings);
  }
  const Region region{function, find_thread_limit(settings)};
  MappedConstruct construct{Standard::openmp, Scope::region,
                            decode_clauses({count, addresses, sizes, kinds})};
  if ((flags & Libgomp::nowait_flag) != 0)
    return defer_region(*device, region, std::move(construct), count, depend);
  std::vector<std::vector<char>> firstprivate_data;
  if (depend != nullptr) {
    firstprivate_data = capture_firstprivate_data(construct.clauses);
    region_runtime->tasks.wait_for_dependences(depend);
  }
  device->run_region(region, construct, count, no_queue);
}

enum class DataStep : std::uint8_t { enter, exit, update };

void run_data_task(DataStep step, int number, const ClauseArrays& arrays, unsigned flags,
                   void** depend) {
  TargetDevice* device = select_construct_device(number);
  MappedConstruct construct{Standard::openmp, Scope::dynamic,
                            device != nullptr ? decode_clauses(arrays) : MapClauses{}};
  auto work = [step, device, construct = std::move(construct)] mutable {
    if (device == nullptr) return;  // the task still orders other tasks
    WorkBatch batch = device->start_batch();
    if (step == DataStep::enter) device->enter(batch, construct);
    if (step == DataStep::exit) device->exit(batch, construct);
    if (step == DataStep::update) device->update(batch, construct);
  };
  if ((flags & Libgomp::nowait_flag) != 0)
    return region_runtime->tasks.defer(depend, std::move(work));
  region_runtime->tasks.wait_for_dependences(depend);
  work();
}

void enter_or_exit_target_data(int number, std::size_t count, void** addresses,
                               const std::size_t* sizes, const unsigned short* kinds,
                               unsigned flags, void** depend) {
  constexpr unsigned exit_flag = 2;
  run_data_task((flags & exit_flag) != 0 ? DataStep::exit : DataStep::enter, number,
                {count, addresses, sizes, kinds}, flags, depend);
}

void update_target_data(int number, std::size_t count, void** addresses, const std::size_t* sizes,
                        const unsigned short* kinds, unsigned flags, void** depend) {
  run_data_task(DataStep::update, number, {count, addresses, sizes, kinds}, flags, depend);
}

constinit thread_local DataConstructStack target_data_stack;

void begin_target_data(int number, std::size_t count, void** addresses, const std::size_t* sizes,
                       const unsigned short* kinds) {
  target_data_stack.begin(select_construct_device(number), Standard::openmp,
                          {count, addresses, sizes, kinds});
}

void end_target_data() { target_data_stack.end(); }

}  // namespace

void add_openmp_constructs(EntryPointTable& table) {
  table.add<run_target_region>("GOMP_target_ext");
  table.add<enter_or_exit_target_data>("GOMP_target_enter_exit_data");
  table.add<update_target_data>("GOMP_target_update_ext");
  table.add<begin_target_data>("GOMP_target_data_ext");
  table.add<end_target_data>("GOMP_target_end_data");
}

}  // namespace offramp::directives
