// The single compiled copy of fmt. Its shared library cannot be loaded into user processes, and its
// header-only form would add two seconds to each file's compile time. std::format would make the
// engine about 15% larger, mostly with the tables of std::to_chars.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace {

[[gnu::used]] std::string (*const format)(fmt::string_view, fmt::format_args) = fmt::vformat;
[[gnu::used]] void (*const print)(fmt::string_view, fmt::format_args) = fmt::vprint;

}  // namespace
