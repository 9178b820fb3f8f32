#include "base/thread_pool.hpp"

#include <algorithm>
#include <system_error>

#include "base/thread.hpp"

namespace offramp {

ThreadPool::ThreadPool(const char* name, int thread_count) {
  for (int index = 1; index < thread_count; ++index) {
    try {
      workers_.push_back(start_thread(name, [this] { run_worker(); }));
    } catch (const std::system_error&) {
      break;  // thread limit reached: continue with fewer workers
    }
  }
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  work_arrived_.notify_all();
}

void ThreadPool::for_each(std::size_t count, const std::function<void(std::size_t)>& task) {
  auto* batch = count <= 1 || workers_.empty() ? batches_.end()
                                               : std::ranges::find_if(batches_, [](Batch& slot) {
                                                   return !slot.is_in_use.exchange(true);
                                                 });
  if (batch == batches_.end()) {
    for (std::size_t item = 0; item < count; ++item) task(item);
    return;
  }
  batch->task = &task;
  batch->unfinished_count = batch->count = count;
  batch->unclaimed_count = static_cast<std::ptrdiff_t>(count);
  work_arrived_.notify_all();
  run_batch(*batch);
  batch_finished_.wait([&] { return batch->unfinished_count == 0; });
  batch->is_in_use = false;
}

void ThreadPool::run_worker() {
  disable_wakeup_preemption();
  const auto has_work = [](const Batch& batch) { return batch.unclaimed_count > 0; };
  while (!stopping_) {
    for (Batch& batch : batches_) run_batch(batch);
    work_arrived_.wait([&] { return std::ranges::any_of(batches_, has_work) || stopping_; });
  }
}

void ThreadPool::run_batch(Batch& batch) {
  while (batch.unclaimed_count > 0) {
    const std::ptrdiff_t remaining = batch.unclaimed_count--;
    if (remaining <= 0) return;
    (*batch.task)(batch.count - remaining);  // the batch cannot change while an item is claimed
    if (--batch.unfinished_count == 0) batch_finished_.notify_all();
  }
}

}  // namespace offramp
