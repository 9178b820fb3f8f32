#include "frontends/api/arguments.hpp"

#include <cmath>
#include <cstring>

#include "calls/encode.hpp"

namespace offramp::api {
namespace {

char get_kind(std::int32_t type) { return static_cast<char>(type % 256); }
std::int32_t get_size(std::int32_t type) { return type / 256; }

bool is_in_range(std::int64_t value, std::int32_t type) {
  if (get_kind(type) == 'b') return value == 0 || value == 1;
  const int bits = 8 * get_size(type);
  if (get_kind(type) == 'u') return value >= 0 && (bits == 64 || value >> bits == 0);
  return value >> (bits - 1) == value >> 63;
}

}  // namespace

std::span<const offramp_arg> make_arg_span(const offramp_arg* args, std::size_t count) {
  return {count > 0 ? &require_non_null(args, "args") : nullptr, count};
}

std::string format_type(std::int32_t type) {
  if (type == 0) return "a structure";
  const std::size_t kind = std::string_view{"iufc"}.find(get_kind(type));
  if (kind == std::string_view::npos) return "bool";
  return fmt::format("{}{}", std::array{"int", "uint", "float", "complex"}[kind],
                     8 * get_size(type));
}

void check_type(std::int32_t actual, std::int32_t expected) {
  if (actual != 0 && expected != 0 && actual != expected) {
    fail(ErrorCode::bad_argument, "the element type is {}, not {}", format_type(actual),
         format_type(expected));
  }
}

void convert_number(const offramp_arg& number, std::int32_t type, void* to) {
  const bool is_integer = number.kind == OFFRAMP_INTEGER;
  if ((!is_integer && number.kind != OFFRAMP_REAL) || type == 0) {
    fail(ErrorCode::bad_argument, "expected {}, got argument kind {}", format_type(type),
         number.kind);
  }
  if (get_kind(type) != 'f' && get_kind(type) != 'c') {
    if (!is_integer) fail(ErrorCode::bad_argument, "expected an integer, got {}", number.real);
    if (!is_in_range(number.integer, type)) {
      fail(ErrorCode::bad_argument, "{} does not fit in {}", number.integer, format_type(type));
    }
    std::memcpy(to, &number.integer, get_size(type));
    return;
  }
  const Scalar value = is_integer ? Scalar{static_cast<double>(number.integer)}
                                  : Scalar{number.real, number.imaginary};
  if (get_kind(type) == 'f' && value.imaginary != 0)
    fail(ErrorCode::bad_argument, "expected a real number, got the imaginary part {}",
         value.imaginary);
  const bool is_double = get_size(type) == (get_kind(type) == 'c' ? 16 : 8);
  std::memcpy(to, encode_scalar(value, is_double ? Precision::z : Precision::c).data(),
              get_size(type));
}

const DeviceRange& ArrayArguments::add(const offramp_arg& array, std::int32_t type,
                                       std::uint64_t element_bytes) {
  DeviceRange range = resolve_range(array);
  check_type(array.type, type);
  const std::uint64_t alignment =
      std::min<std::uint64_t>(element_bytes & -element_bytes, type != 0 ? 8 : 1);
  if (range.bytes % element_bytes != 0 || (range.get_address() & (alignment - 1)) != 0) {
    fail(ErrorCode::bad_argument,
         "{} bytes at offset {} are not aligned, whole elements of {} bytes", range.bytes,
         range.offset, element_bytes);
  }
  return add_entry({std::move(range), const_cast<void*>(array.host),
                    array.kind == OFFRAMP_IN || array.kind == OFFRAMP_INOUT,
                    array.kind == OFFRAMP_OUT || array.kind == OFFRAMP_INOUT});
}

DeviceRange ArrayArguments::resolve_range(const offramp_arg& array) {
  OpenDevice& device = *open_.device;
  if (array.kind == OFFRAMP_RESIDENT) return device.mappings.at(array.host, array.bytes);
  if (array.kind == OFFRAMP_BUFFER) {
    const OpenBuffer buffer = runtime_.handles.get_buffer(array.buffer);
    if (buffer.device != open_.device) {
      fail(ErrorCode::bad_argument, "the buffer is on {}{}, but the stream is on {}",
           buffer.device->name == device.name ? "an earlier " : "", buffer.device->name.to_string(),
           device.name.to_string());
    }
    return buffer.range.get_subrange(array.offset,
                                     array.bytes != SIZE_MAX
                                         ? array.bytes
                                         : subtract_saturating(buffer.range.bytes, array.offset));
  }
  if (array.kind < OFFRAMP_IN || array.kind > OFFRAMP_INOUT)
    fail(ErrorCode::bad_argument, "expected an array, got argument kind {}", array.kind);
  if (auto mapped = device.mappings.find(array.host, array.bytes)) return std::move(*mapped);
  return {device.arena.allocate_on(open_.stream, array.bytes), 0, array.bytes};
}

DeviceRange ArrayArguments::add_copy(std::string bytes) {
  std::string& copy = *copies_.emplace_back(std::make_shared<std::string>(std::move(bytes)));
  return add_entry({{open_.device->arena.allocate_on(open_.stream, copy.size()), 0, copy.size()},
                    copy.data(),
                    true});
}

DeviceRange ArrayArguments::add_scratch(std::uint64_t bytes) {
  return add_entry({{open_.device->arena.allocate_on(open_.stream, bytes), 0, bytes}});
}

const DeviceRange& ArrayArguments::add_entry(Entry entry) {
  static const DeviceRange empty;
  if (!entry.range.allocation) return empty;
  entry.range.allocation->record_use(open_.stream);
  if (entries_.empty()) entries_.reserve(8);
  return entries_.emplace_back(std::move(entry)).range;
}

void ArrayArguments::copy_in() {
  Event last;
  for (const Entry& entry : entries_) {
    if (!entry.is_input) continue;
    last = open_.stream.upload(entry.range.get_region(), entry.host, 0, {entry.range.bytes});
    entry.range.allocation->record_transfer(open_.stream, last);
  }
  if (last.get_step() != 0) open_.record_host_work(last);
  if (!copies_.empty())
    open_.stream.retain(std::make_shared<decltype(copies_)>(std::move(copies_)));
}

Event ArrayArguments::copy_out(Event work) {
  for (const Entry& entry : entries_) {
    if (!entry.is_output) continue;
    work = open_.stream.download(entry.host, 0, entry.range.get_region(), {entry.range.bytes});
    entry.range.allocation->record_transfer(open_.stream, work);
    open_.record_host_work(work);
  }
  return work;
}

}  // namespace offramp::api
