#include "frontends/intercept/loader/threads.hpp"

#include <sys/mman.h>

#include "frontends/intercept/loader/elf_object.hpp"
#include "frontends/intercept/loader/system.hpp"

namespace offramp::loader {

std::uint64_t get_process_number() {
  std::uint64_t expected = 0;
  if (*process_number == 0) process_number->compare_exchange_strong(expected, ++job->processes);
  return *process_number;
}

bool join_job(JobState& state) {
  if (process_number != nullptr) return true;
  job = &state;
  process_number = static_cast<Counter*>(map_memory(page_bytes, MAP_PRIVATE | MAP_ANONYMOUS));
  system_call(SYS_madvise, process_number, page_bytes, MADV_WIPEONFORK);
  return process_number != nullptr;
}

void count_call(std::size_t counter_index) {
  if (thread.process != get_process_number()) {
    const std::uint64_t row = ++job->used_row_count;
    thread = {row < job->counts.size() ? &job->counts[row] : nullptr, get_process_number()};
  }
  if (thread.counts != nullptr) {
    count_in_private_row(counter_index);
  } else {
    ++job->counts[0][counter_index];
  }
}

}  // namespace offramp::loader
