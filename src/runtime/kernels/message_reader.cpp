#include "runtime/kernels/message_reader.hpp"

#include <fmt/args.h>
#include <fmt/format.h>

#include <array>
#include <bit>
#include <offramp/detail/abi.hpp>

#include "base/error.hpp"

namespace offramp {
namespace {

[[noreturn]] void throw_malformed_request() {
  fail(ErrorCode::bad_argument, "malformed request to the host");
}

}  // namespace

template <class Value>
Value MessageReader::read_value() {
  std::array<char, sizeof(Value)> bytes{};
  if (remaining_.size() < bytes.size()) throw_malformed_request();
  remaining_.remove_prefix(remaining_.copy(bytes.data(), bytes.size()));
  return std::bit_cast<Value>(bytes);
}

std::string_view MessageReader::read_string() {
  if (read_value<abi::Tag>() != abi::Tag::text || !remaining_.contains('\0'))
    throw_malformed_request();
  const std::string_view text = remaining_.substr(0, remaining_.find('\0'));
  remaining_.remove_prefix(text.size() + 1);
  return text;
}

std::string MessageReader::read_formatted() {
  const std::string_view format = read_string();
  fmt::dynamic_format_arg_store<fmt::format_context> values;
  while (!remaining_.empty()) {
    if (static_cast<abi::Tag>(remaining_.front()) == abi::Tag::text) {
      values.push_back(read_string());
      continue;
    }
    // clang-format off
    switch (read_value<abi::Tag>()) {
      using enum abi::Tag;
      case integer: values.push_back(read_value<std::int64_t>()); break;
      case unsigned_integer: values.push_back(read_value<std::uint64_t>()); break;
      case real:    values.push_back(read_value<double>()); break;
      case single:  values.push_back(read_value<float>()); break;
      case character:  values.push_back(read_value<char>()); break;
      case boolean:   values.push_back(read_value<char>() != 0); break;
      default:      throw_malformed_request();
    }
    // clang-format on
  }
  try {
    return fmt::vformat(format, values);
  } catch (const fmt::format_error& error) {
    fail(ErrorCode::bad_argument, "cannot print '{}': {}", format, error.what());
  }
}

}  // namespace offramp
