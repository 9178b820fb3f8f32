// Entry points behind the inline omp_*_target and kmp_* routines.
#include <fmt/core.h>
#include <offramp/detail/pragma.h>

#include <ranges>

#include "base/text.hpp"

void offramp_run_routine(const char* name, int is_offloaded, int device,
                         void (*block)(void** variables), void* data, unsigned long bytes) {
  const offramp_variable variable{data, bytes, 0};
  const offramp_section section{data, bytes, 1, {{0, 1, 1, static_cast<long>(bytes)}}};
  const offramp_item item{.name = "arguments",
                          .address = data,
                          .traits = OFFRAMP_COPY_IN | OFFRAMP_COPY_OUT,
                          .device = &section,
                          .host = &section};
  const offramp_pragma pragma{.file = name,
                              .target = device,
                              .condition = is_offloaded,
                              .block = block,
                              .variable_count = 1,
                              .item_count = 1,
                              .variables = &variable,
                              .items = &item};
  offramp_run_pragma(&pragma);
}

int offramp_parse_openmp_defaults(const char* settings) {
  constexpr std::string_view thread_count_prefix = "omp_num_threads=";
  int thread_count = 0;
  for (const auto item : std::views::split(std::string_view{settings}, '|')) {
    const std::string setting = offramp::normalize_text(std::string_view{item});
    if (setting.starts_with(thread_count_prefix)) {
      thread_count = offramp::parse_leading_integer(setting.substr(thread_count_prefix.size()));
    } else if (!setting.empty() &&
               (!setting.starts_with("kmp_") || setting.contains("stacksize"))) {
      offramp::log_message(fmt::format(
          "warning: kmp_set_defaults ignores '{}'; set the OMP_* variable in the environment",
          std::string_view{item}));
    }
  }
  return thread_count;
}
