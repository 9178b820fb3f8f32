#include "frontends/pragmas/runtime/offload.hpp"

#include <stdio_ext.h>

#include <algorithm>
#include <map>

#include "frontends/pragmas/runtime/data_mapper.hpp"
#include "frontends/pragmas/runtime/environment.hpp"
#include "frontends/worker_calls/stream_pool.hpp"

namespace offramp::pragmas {

/// A host thread's streams on one device. Blocks run in order, concurrently with transfers.
class ThreadStreams {
 public:
  explicit ThreadStreams(const Device& device) : device_{device} {}

  /// An exiting thread passes its streams to later threads, because their work may be pending.
  static ThreadStreams& get_for_this_thread(const Coprocessor& device) {
    static auto& pools =
        *new std::vector<worker_calls::StreamPool<ThreadStreams>>(get_worker_ordinals().size());
    // By device number. A raw pointer, because exit handlers may offload after `guard` is
    // destroyed.
    static constinit thread_local std::map<int, ThreadStreams>* owned = nullptr;
    struct Guard {
      ~Guard() {
        for (auto& [number, streams] : *owned) pools[number].release(std::move(streams));
        delete std::exchange(owned, nullptr);
      }
    };
    if (owned == nullptr) owned = new std::map<int, ThreadStreams>;
    static thread_local const Guard guard;
    if (const auto found = owned->find(device.number); found != owned->end()) return found->second;
    return owned->emplace(device.number, pools[device.number].acquire(device.device)).first->second;
  }

  const Stream& get_stream(const offramp_pragma& pragma) {
    for (std::optional<Stream>* stream : {&blocks_, &transfers_}) {
      if (!*stream) stream->emplace(device_);
    }
    return pragma.block != nullptr ? *blocks_ : *transfers_;
  }

  /// Offloads that share memory keep the thread's order, even without a `wait`.
  void order_after_pending(const Stream& stream, const Offload& next) {
    std::erase_if(pending_, [](const std::shared_ptr<Offload>& offload) {
      if (!offload->is_complete()) return false;
      offload->release();
      return true;
    });
    for (const auto& earlier : pending_) {
      if (earlier->done_.raw.stream != stream.handle() && earlier->shares_memory_with(next))
        stream.after(earlier->done_);
    }
  }

  void add(std::shared_ptr<Offload> started) { pending_.push_back(std::move(started)); }

  /// Discards failed streams, because their errors are sticky.
  void reset_failed() {
    for (std::optional<Stream>* stream : {&blocks_, &transfers_}) {
      if (*stream && offramp_finish((*stream)->handle()) != OFFRAMP_OK) stream->reset();
    }
  }

 private:
  const Device& device_;
  std::optional<Stream> blocks_;
  std::optional<Stream> transfers_;
  Offloads pending_;
};

namespace {

template <class Work>
void enqueue_callback(const Stream& stream, Offload& offload, const Work& /*stateless*/) {
  const auto call = [](void* data, offramp_status status) {
    Work{}(*static_cast<Offload*>(data), status == OFFRAMP_OK);
  };
  check(offramp_notify(stream.handle(), call, &offload));
}

}  // namespace

void Offload::run(const offramp_pragma& pragma, Coprocessor& device) {
  enqueue(pragma, device);
  frame_.write_back();
  if (report.is_enabled()) report.print(frame_.get_device_seconds());
}

void Offload::start(const offramp_pragma& pragma, Coprocessor& device, const Offloads& awaited) {
  for (const auto& earlier : awaited) {
    if (earlier->error_) earlier->finish();
  }
  awaited_ = awaited;
  enqueue(pragma, device);
}

void Offload::enqueue(const offramp_pragma& pragma, Coprocessor& device) {
  const bool is_synchronous = pragma.signal == nullptr;
  ThreadStreams& streams = ThreadStreams::get_for_this_thread(device);
  DataMapper mapper{pragma, device, frame_, in_use_};
  mapper.map_all();
  frame_.finalize(device.device, device.number, report.is_enabled());
  // Once large copies occupy the cores, a first launch's round trip would take milliseconds.
  if (!is_synchronous && pragma.block != nullptr) Frame::prepare(device.device, pragma.block);
  if (::__fpending(stdout) != 0) std::fflush(stdout);  // precedes the block's output

  try {
    const Stream& stream = streams.get_stream(pragma);
    streams.order_after_pending(stream, *this);
    for (const auto& earlier : awaited_) stream.after(earlier->done_);
    if (!awaited_.empty()) {
      enqueue_callback(stream, *this, [](Offload& self, bool /*succeeded*/) {
        for (const auto& earlier : self.awaited_) self.frame_.refresh_from(earlier->frame_);
      });
    }
    mapper.adopt_preallocated(stream, false);
    mapper.enqueue_copies(stream, OFFRAMP_COPY_IN);
    done_ = frame_.launch(stream, pragma.block);
    if (is_synchronous) done_.wait();  // small copies then need no other thread
    mapper.adopt_preallocated(stream, true);
    mapper.enqueue_copies(stream, OFFRAMP_COPY_OUT);
    frame_.enqueue_download(stream);
    if (!is_synchronous) {
      enqueue_callback(stream, *this, [](Offload& self, bool succeeded) {
        if (!succeeded) return;
        self.frame_.write_back();
        if (self.report.is_enabled()) self.report.print(self.frame_.get_device_seconds());
      });
      done_ = stream.record();
      streams.add(shared_from_this());
    } else if (pragma.variable_count > 0 || report.is_enabled()) {
      stream.finish();
    }
  } catch (...) {
    streams.reset_failed();
    throw;
  }
  mapper.commit();
}

void Offload::finish() {
  if (error_) throw Error{*error_};
  const offramp_status status = offramp_wait(done_.raw, -1);
  const std::string message = status != OFFRAMP_OK ? offramp_error() : "";
  release();
  if (status != OFFRAMP_OK) throw Error{status, message};
  if (reached_globals) reached_globals->write_back();
}

bool Offload::shares_memory_with(const Offload& other) {
  const std::lock_guard lock{mutex_};
  return std::ranges::find_first_of(in_use_, other.in_use_) != in_use_.end();
}

void Offload::release() {
  const std::lock_guard lock{mutex_};
  for (const auto& earlier : std::exchange(awaited_, {})) earlier->release();
  in_use_.clear();
  frame_.release();
}

}  // namespace offramp::pragmas
