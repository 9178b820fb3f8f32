// OpenACC's routines that select and describe devices, and wait for their queues.
#include "frontends/directives/openacc_devices.hpp"

#include <algorithm>
#include <cstring>

#include "base/text.hpp"

namespace offramp::directives {
namespace {

/// The values of `acc_device_t`. GCC has none for a CPU device, so a worker is `radeon`.
enum class DeviceType : int {  // NOLINT(performance-enum-size)
  current = -1,
  none = 0,
  default_type = 1,
  host = 2,
  not_host = 4,
  worker = 8,
};

struct Selection {
  DeviceType type;
  int number;
};

const Selection& get_initial_selection() {
  static const Selection selection = [] {
    const std::string type = normalize_text(get_environment_value("ACC_DEVICE_TYPE"));
    constexpr auto worker_types = std::to_array<std::string_view>({"", "radeon", "not_host"});
    if (type != "host" && !std::ranges::contains(worker_types, type))
      throw DirectiveError{"ACC_DEVICE_TYPE is '{}'; with --device cpu, expected host or radeon",
                           type};
    const std::string number = get_environment_value("ACC_DEVICE_NUM");
    return Selection{type == "host" ? DeviceType::host : DeviceType::worker,
                     number.empty() ? 0 : parse_integer("ACC_DEVICE_NUM", number, 0)};
  }();
  return selection;
}

/// A thread starts with the last selection that any thread has made.
constinit std::atomic<DeviceType> last_type = DeviceType::none;
constinit std::atomic<int> last_number = 0;

Selection& get_selection() {
  static constinit thread_local Selection selection{DeviceType::none, 0};
  if (selection.type == DeviceType::none) {
    selection =
        last_type != DeviceType::none ? Selection{last_type, last_number} : get_initial_selection();
  }
  return selection;
}

DeviceType resolve_type(DeviceType type) {
  if (type == DeviceType::current) return get_selection().type;
  if (type == DeviceType::default_type) return get_initial_selection().type;
  return type == DeviceType::not_host ? DeviceType::worker : type;
}

int count_devices_of_type(DeviceType type) {
  type = resolve_type(type);
  if (type == DeviceType::worker) return region_runtime->get_device_count();
  return type == DeviceType::host ? 1 : 0;
}

void check_device(DeviceType type, int number) {
  if (number < count_devices_of_type(type)) return;
  throw DirectiveError{"OpenACC has {} devices of type {}, so there is no number {}",
                       count_devices_of_type(type), std::to_underlying(type), number};
}

/// The selection keeps the workers' number while the host is current.
void select_device(int number, DeviceType type) {
  Selection& selection = get_selection();
  type = type == DeviceType::none ? selection.type : resolve_type(type);
  if (number < 0) number = type == DeviceType::worker ? get_initial_selection().number : 0;
  check_device(type, number);
  selection = {type, type == DeviceType::worker ? number : selection.number};
  last_number = selection.number;
  last_type = selection.type;
}

int get_device_number(DeviceType type) {
  if (count_devices_of_type(type) == 0) return -1;
  return resolve_type(type) == DeviceType::worker ? get_selection().number : 0;
}

void select_device_type(DeviceType type) { select_device(get_device_number(type), type); }

DeviceType get_device_type() { return get_selection().type; }

void start_devices(DeviceType type) {
  select_device_type(type);
  get_current_device();
}

/// The workers keep running, with their data.
void shut_down_devices(DeviceType type) {
  if (resolve_type(type) != DeviceType::worker) return;
  for (int number = 0; number < region_runtime->get_device_count(); ++number) {
    if (TargetDevice* device = region_runtime->find_device(number)) device->queues.wait_for_all();
  }
}

std::size_t get_size_property(int number, DeviceType type, int property) {
  constexpr int total_memory = 1;
  constexpr int free_memory = 2;
  if (type == DeviceType::current) number = get_selection().number;
  if (resolve_type(type) != DeviceType::worker || number < 0 ||
      number >= count_devices_of_type(type)) {
    return 0;
  }
  TargetDevice& device = region_runtime->get_device(number);
  device.queues.free_unused_memory();
  const offramp_device_info info = device.worker.get_device().info();
  if (property == total_memory) return std::min(info.total_bytes, info.cap_bytes);
  return property == free_memory ? device.worker.get_free_bytes(info.safe_bytes) : 0;
}

const char* get_text_property(int number, DeviceType type, int property) {
  constexpr int name = 0x10001;
  constexpr int driver = 0x10003;
  if (type == DeviceType::current) number = get_device_number(type);
  if (number < 0 || number >= count_devices_of_type(type) || property < name || property > driver)
    return nullptr;
  if (property != name) return "Offramp";
  return resolve_type(type) == DeviceType::host ? "host"
                                                : region_runtime->get_device_name(number).c_str();
}

void get_fortran_text_property(int number, DeviceType type, int property, char* text,
                               std::size_t length) {
  std::memset(text, ' ', length);
  if (const char* value = get_text_property(number, type, property))
    std::string_view{value}.copy(text, length);
}

int test_queue(TargetDevice& device, int async) {
  return device.queues.is_queue_idle(async) ? 1 : 0;
}
int test_all_queues(TargetDevice& device) { return device.queues.are_all_idle() ? 1 : 0; }

void wait_on_queue(TargetDevice& device, int async, int waiter) {
  device.queues.wait_for_queue(async, waiter);
}
void wait_on_host(TargetDevice& device, int async) { wait_on_queue(device, async, no_queue); }

void wait_for_all_on_queue(TargetDevice& device, int waiter) { device.queues.wait_for_all(waiter); }
void wait_for_all_on_host(TargetDevice& device) { device.queues.wait_for_all(); }

/// Fortran's form of `Function`, which takes its arguments by reference.
template <auto Function>
struct ByReference;

template <class Result, class... Parameters, Result (*Function)(Parameters...)>
struct ByReference<Function> {
  static Result call(const Parameters*... arguments) { return Function(*arguments...); }
};

template <auto Function>
struct OnDeviceByReference;

template <class Result, class... Parameters, Result (*Function)(TargetDevice&, Parameters...)>
struct OnDeviceByReference<Function> {
  static Result call(TargetDevice& device, const Parameters*... arguments) {
    return Function(device, *arguments...);
  }
};

template <auto Function>
void add_selection_routine(EntryPointTable& table, const std::string& name) {
  table.add<Function>(name);
  table.add<ByReference<Function>::call>(name + "_h_");
}

template <auto Function>
void add_queue_routine(EntryPointTable& table, const std::string& name) {
  add_device_routine<Function>(table, name);
  add_device_routine<OnDeviceByReference<Function>::call>(table, name + "_h_");
}

}  // namespace

TargetDevice* get_current_device() {
  const Selection& selection = get_selection();
  if (selection.type == DeviceType::host) return nullptr;
  check_device(selection.type, selection.number);
  return &region_runtime->get_device(selection.number);
}

void add_openacc_device_routines(EntryPointTable& table) {
  add_selection_routine<count_devices_of_type>(table, "acc_get_num_devices");
  add_selection_routine<select_device_type>(table, "acc_set_device_type");
  add_selection_routine<get_device_type>(table, "acc_get_device_type");
  add_selection_routine<select_device>(table, "acc_set_device_num");
  add_selection_routine<get_device_number>(table, "acc_get_device_num");
  add_selection_routine<start_devices>(table, "acc_init");
  add_selection_routine<shut_down_devices>(table, "acc_shutdown");
  table.add<get_size_property>("acc_get_property");
  table.add<get_size_property>("acc_get_property_h_");
  table.add<get_text_property>("acc_get_property_string");
  table.add<get_fortran_text_property>("acc_get_property_string_h_");
  add_queue_routine<test_queue>(table, "acc_async_test");
  add_queue_routine<test_all_queues>(table, "acc_async_test_all");
  add_queue_routine<wait_on_host>(table, "acc_wait");
  add_queue_routine<wait_on_queue>(table, "acc_wait_async");
  add_queue_routine<wait_for_all_on_host>(table, "acc_wait_all");
  add_queue_routine<wait_for_all_on_queue>(table, "acc_wait_all_async");
  add_device_routine<wait_on_host>(table, "acc_async_wait");
  add_device_routine<wait_for_all_on_host>(table, "acc_async_wait_all");
}

}  // namespace offramp::directives
