// Launch cases and their lower bounds. Each returns the mean seconds over `count` iterations.
#include <immintrin.h>
#include <semaphore.h>

#include <array>
#include <atomic>
#include <memory>
#include <thread>
#include <vector>

#include "cases.hpp"

namespace bench {
namespace {

using offramp::resident;
using offramp::Stream;
using Array = offramp::Span<double>;

OFFRAMP_KERNEL(empty) {}

OFFRAMP_KERNEL(touch, Array a, Array b, Array c, Array d, Array e, Array f, Array g, Array h) {
  a[0] = b[0] + c[0] + d[0] + e[0] + f[0] + g[0] + h[0];
}

template <class Work>
double measure_mean_seconds(std::size_t count, const Work& work) {
  return measure_seconds([&] {
           for (std::size_t i = 0; i < count; ++i) work(i);
         }) /
         static_cast<double>(count);
}

Timer time_empty(const Stream& stream, std::size_t count) {
  return [&stream, count] {
    return measure_mean_seconds(count, [&](auto) { stream.launch(empty).wait(); });
  };
}

OFFRAMP_KERNEL(scale, Array x, offramp::Span<const double> y, double factor) {
  x[0] = factor * y[0];
}

Timer time_scale(const Stream& stream, std::size_t count) {
  return [&stream, count] {
    const auto x = stream.allocate<double>(1);
    const auto y = stream.allocate<double>(1);
    return measure_mean_seconds(count, [&](auto) { stream.launch(scale, x, y, 2.0).wait(); });
  };
}

Timer time_tiny_gemm(const Stream& stream, std::size_t count) {
  return [&stream, count] {
    const auto a = stream.allocate<double>(1);
    const auto c = stream.allocate<double>(1);
    return measure_mean_seconds(count, [&](auto) {
      stream.call("dgemm", 'n', 'n', 1, 1, 1, 1.0, a, 1, a, 1, 0.0, c, 1).wait();
    });
  };
}

Timer time_queued(const Stream& stream, std::size_t count) {
  return [&stream, count] {
    return measure_mean_seconds(count, [&](std::size_t i) {
      const offramp::Event done = stream.launch(empty);
      if (i + 1 == count) done.wait();
    });
  };
}

Timer time_mapped(const Stream& stream, std::size_t count) {
  static std::vector<std::array<double, 64>> arrays(10'000);
  static std::vector<offramp::Buffer<double>> mappings;
  for (auto& array : arrays) stream.upload(mappings.emplace_back(stream.map(array)));
  return [&stream, count] {
    return measure_mean_seconds(count, [&](std::size_t i) {
      const auto get_argument = [&](std::size_t index) {
        return resident(arrays[((i * 37) + (index * 1250)) % arrays.size()]);
      };
      stream
          .launch(touch, get_argument(0), get_argument(1), get_argument(2), get_argument(3),
                  get_argument(4), get_argument(5), get_argument(6), get_argument(7))
          .wait();
    });
  };
}

/// Round trip between two threads that wake each other with `Signal`.
template <class Signal>
Timer time_ping_pong(const Stream& /*stream*/, std::size_t count) {
  return [count] {
    std::array<Signal, 2> signals;
    const std::jthread responder{[&] {
      for (std::size_t i = 0; i <= count; ++i) signals[0].wait(i), signals[1].post();
    }};
    const auto round_trip = [&](std::size_t i) { signals[0].post(), signals[1].wait(i); };
    round_trip(0);
    return measure_mean_seconds(count, [&](std::size_t i) { round_trip(i + 1); });
  };
}

struct alignas(128) SpinSignal {
  void post() { ++post_count; }
  void wait(std::size_t previous_count) const {
    while (post_count == previous_count) _mm_pause();
  }
  std::atomic<std::size_t> post_count = 0;
};

struct SemaphoreSignal {
  SemaphoreSignal() { ::sem_init(&semaphore, 1, 0); }
  void post() { ::sem_post(&semaphore); }
  void wait(std::size_t /*previous_count*/) { ::sem_wait(&semaphore); }
  sem_t semaphore{};
};

/// Runs `Case` while a thread spins on every core.
template <auto Case>
Timer time_under_load(const Stream& stream, std::size_t count) {
  return [timer = Case(stream, count)] {
    std::vector<std::jthread> load_threads(std::thread::hardware_concurrency());
    for (std::jthread& load_thread : load_threads) {
      load_thread = std::jthread{[](const std::stop_token& stop) {
        while (!stop.stop_requested()) _mm_pause();
      }};
    }
    return timer();
  };
}

}  // namespace

Cases make_launch_cases() {
  return {{"empty", time_empty},
          {"scale", time_scale},
          {"tiny-product", time_tiny_gemm},
          {"queued", time_queued},
          {"mapped", time_mapped},
          {"ping-pong", time_ping_pong<SpinSignal>},
          {"busy-empty", time_under_load<time_empty>},
          {"busy-futex", time_under_load<time_ping_pong<SemaphoreSignal>>}};
}

}  // namespace bench
