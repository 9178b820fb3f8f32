// Converts the arguments of a launch or routine to device values and ranges.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "frontends/api/runtime.hpp"

namespace offramp::api {

std::span<const offramp_arg> make_arg_span(const offramp_arg* args, std::size_t count);

/// Returns a name such as "float64".
std::string format_type(std::int32_t type);

/// Throws `bad_argument` if both types are nonzero and differ.
void check_type(std::int32_t actual, std::int32_t expected);

/// Writes `number` as `type`. Throws `bad_argument` if it is not a number, or if the conversion
/// would lose more than rounding.
void convert_number(const offramp_arg& number, std::int32_t type, void* to);

/// The array arguments of one launch or routine. Nothing is enqueued until all are validated.
class ArrayArguments {
 public:
  ArrayArguments(Runtime& runtime, OpenStream& open) : runtime_{runtime}, open_{open} {}

  /// Returns the device range of `array`. `type` is the expected element type, or 0. The reference
  /// is valid until the next array is added.
  const DeviceRange& add(const offramp_arg& array, std::int32_t type, std::uint64_t element_bytes);

  /// As `add`, for bytes that the caller need not keep alive.
  DeviceRange add_copy(std::string bytes);

  DeviceRange add_scratch(std::uint64_t bytes);

  void copy_in();

  /// Enqueues the downloads. Returns the last one's event, or `work` if there is none.
  Event copy_out(Event work);

 private:
  struct Entry {
    DeviceRange range;
    void* host = nullptr;
    bool is_input = false;
    bool is_output = false;
  };

  DeviceRange resolve_range(const offramp_arg& array);
  const DeviceRange& add_entry(Entry entry);

  Runtime& runtime_;
  OpenStream& open_;
  std::vector<Entry> entries_;
  std::vector<std::shared_ptr<std::string>> copies_;
};

}  // namespace offramp::api
