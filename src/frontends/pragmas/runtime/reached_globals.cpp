#include "frontends/pragmas/runtime/reached_globals.hpp"

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <thread>

#include "frontends/pragmas/runtime/data_mapper.hpp"
#include "frontends/pragmas/runtime/function_registry.hpp"

namespace offramp::pragmas {
namespace {

/// A global's host value at its last synchronization with one device.
struct SyncState {
  std::shared_ptr<const std::string> value;
  std::thread::id sender;  ///< during the upload, only this thread's blocks are ordered after it
  std::uint64_t sequence_number = 0;  ///< of the last offload that sent it or was written back
};

constinit std::mutex sync_mutex;
constinit std::atomic<std::uint64_t> last_sequence_number = 0;
auto& sync_states = *new std::map<std::pair<int, const volatile void*>, SyncState>;

char* get_data(const offramp_global& global) {
  return static_cast<char*>(const_cast<void*>(global.address));
}

std::string_view get_bytes(const offramp_global& global) {
  return {get_data(global), global.bytes};
}

/// Two results for the same bytes would overwrite each other, so the clause takes precedence.
bool is_written_by_clause(const offramp_pragma& pragma, const offramp_global& global) {
  return std::ranges::any_of(get_items(pragma), [&](const offramp_item& item) {
    const auto* start = static_cast<const volatile char*>(item.host->base);
    return has_trait(item, OFFRAMP_COPY_OUT) && start >= get_data(global) &&
           start < get_data(global) + global.bytes;
  });
}

}  // namespace

std::shared_ptr<ReachedGlobals> ReachedGlobals::find(const offramp_pragma& pragma,
                                                     const offramp_reach* reach,
                                                     int device_number) {
  const std::vector<offramp_global> globals =
      reach != nullptr ? find_reached_globals(pragma, *reach) : std::vector<offramp_global>{};
  if (globals.empty() && last_sequence_number == 0) return nullptr;
  const std::lock_guard lock{sync_mutex};
  for (const offramp_variable& named : get_variables(pragma))
    sync_states.erase({device_number, named.address});
  if (globals.empty()) return nullptr;

  auto reached = std::make_shared<ReachedGlobals>();
  reached->device_number_ = device_number;
  reached->sequence_number_ = ++last_sequence_number;
  reached->variables_.assign_range(get_variables(pragma));
  reached->items_.assign_range(get_items(pragma));
  for (const offramp_global& global : globals) {
    SyncState& state = sync_states[{device_number, global.address}];
    const bool is_current =
        state.value && *state.value == get_bytes(global) &&
        (state.sender == std::thread::id{} || state.sender == std::this_thread::get_id());
    if (!is_current) {
      state = {std::make_shared<const std::string>(get_bytes(global)), std::this_thread::get_id(),
               reached->sequence_number_};
    }
    reached->add_transfer(global, is_current ? nullptr : state.value);
    if (is_written_by_clause(pragma, global)) sync_states.erase({device_number, global.address});
  }
  offramp_pragma& extended = reached->pragma_ = pragma;
  extended.variables = reached->variables_.data();
  extended.variable_count = static_cast<int>(reached->variables_.size());
  extended.items = reached->items_.data();
  extended.item_count = static_cast<int>(reached->items_.size());
  return reached;
}

void ReachedGlobals::add_transfer(const offramp_global& global,
                                  std::shared_ptr<const std::string> sent) {
  const Transfer& transfer =
      transfers_.emplace_back(global, std::move(sent), std::string(global.bytes, '\0'));
  const auto add_section = [&](const volatile void* base) {
    const offramp_axis whole{0, 1, 1, static_cast<long>(global.bytes)};
    return &sections_.emplace_back(offramp_section{base, global.bytes, 1, {whole}});
  };
  const auto add_item = [&](int direction, const std::string& host_bytes) {
    items_.push_back({.name = global.name,
                      .variable = static_cast<int>(variables_.size()),
                      .address = global.address,
                      .traits = direction,
                      .device = add_section(global.address),
                      .host = add_section(host_bytes.data())});
  };
  if (transfer.sent) add_item(OFFRAMP_COPY_IN, *transfer.sent);
  add_item(OFFRAMP_COPY_OUT, transfer.received);
  variables_.push_back({global.address, global.bytes, OFFRAMP_IS_STATIC | OFFRAMP_IS_IN_PLACE});
}

void ReachedGlobals::write_back() {
  const std::lock_guard lock{sync_mutex};
  for (auto& [global, sent, received] : transfers_) {
    const auto entry = sync_states.find({device_number_, global.address});
    if (entry == sync_states.end() || entry->second.sequence_number > sequence_number_) continue;
    SyncState& state = entry->second;
    if (*state.value == get_bytes(global) && received != *state.value) {
      received.copy(get_data(global), global.bytes);
      state.value = std::make_shared<const std::string>(std::move(received));
    }
    state.sender = {};
    state.sequence_number = sequence_number_;
  }
  transfers_.clear();
}

}  // namespace offramp::pragmas
