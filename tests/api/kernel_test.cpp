// Kernels, their arguments and their failures.
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <span>
#include <thread>

#include "fixture.hpp"

namespace offramp {

struct Affine {
  double factor;
  char unused;
  int shift;
};

OFFRAMP_KERNEL(transform, Threads threads, Span<const double> x, Affine map, Span<double> y) {
  for (const std::size_t i : threads.range(x.size())) y[i] = (map.factor * x[i]) + map.shift;
}

OFFRAMP_KERNEL(count_visits, Span<int> visits, Threads threads, std::size_t first,
               Span<double> sum) {
  for (const std::size_t i : threads.range(first, visits.size())) atomic_add(visits[i], 1);
  atomic_add(sum[0], 1.0 / 1024);
  if (threads.index() == 0) sum[1] = static_cast<double>(threads.count());
}

OFFRAMP_KERNEL(add, Span<float> x, std::int8_t small, float term) { x[0] += small + term; }

namespace {

using Kernels = WithKernels;

TEST_P(Kernels, LaunchAcceptsEveryArrayKind) {
  const auto x = make_sequence(70'001);
  std::vector<double> y(x.size());
  const auto before = get_report_counter(GetParam(), "kernels");
  stream.launch(transform, in(x), Affine{2, 0, 1}, out(y)).wait();
  EXPECT_EQ(y[70'000], 140'001);

  const auto field = stream.map(y);
  const std::span tail{&y[1], y.size() - 1};
  stream.upload(field);
  stream.launch(transform, resident(tail), Affine{1, 0, 5}, field.section(1, tail.size())).wait();
  EXPECT_EQ(y[1], 3);  // nothing was copied
  stream.download(field).wait();
  EXPECT_EQ(y[0], 1);
  EXPECT_EQ(y[1], 8);

  stream.launch(transform, in(tail), Affine{-1, 0, 0}, inout(tail)).wait();
  EXPECT_EQ(y[1], -8);
  EXPECT_EQ(read_buffer(stream, field), y);  // the kernel used the mapping
  EXPECT_EQ(get_report_counter(GetParam(), "kernels") - before, 3);
}

TEST_P(Kernels, ThreadRangeVisitsEachIndexOnce) {
  for (const std::size_t size : {2, 3, 4, 1'000'003}) {
    std::vector<int> visits(size);
    std::vector<double> sum(2);
    stream.launch(count_visits, inout(visits), 3, inout(sum)).wait();
    for (std::size_t i = 0; i < size; ++i) ASSERT_EQ(visits[i], i < 3 ? 0 : 1);
    EXPECT_EQ(sum[0] * 1024, sum[1]);
  }
}

void scale_by_lambda(const Stream& stream, std::vector<double>& x, double factor) {
  stream.launch(OFFRAMP_LAMBDA((Threads threads, Span<double> values, int shift) {
                  for (const std::size_t i : threads.range(values.size())) {
                    values[i] = (values[i] * factor) + shift;
                  }
                }),
                inout(x), 1);
}

TEST_P(Kernels, LambdaCapturesValuesAndQueuedLaunchesRunInOrder) {
  std::vector<double> x{3, 4};
  scale_by_lambda(stream, x, 10);
  std::vector<float> total{0};
  const auto sum = stream.map(total);
  stream.upload(sum);
  for (int i = 0; i < 5000; ++i) stream.launch(add, sum, 1, 1);
  stream.download(sum).wait();
  EXPECT_EQ(x, (std::vector<double>{31, 41}));
  EXPECT_EQ(total[0], 10'000);
}

TEST_P(Kernels, LaunchByNameValidatesAndConvertsArguments) {
  const offramp_kernel* kernel = &offramp_kernel_add;
  std::vector<float> x{1};
  std::vector<int> wrong_type{1};
  stream.launch(kernel, inout(x), -3, 10).wait();
  EXPECT_EQ(x[0], 8);
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "takes 3 arguments, not 1", stream.launch(kernel, inout(x)));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "argument 2 of kernel 'add': 128 does not fit in int8",
               stream.launch(kernel, inout(x), 128, 0));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "an integer", stream.launch(kernel, inout(x), 0.5, 0));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "type is int32, not float32",
               stream.launch(kernel, in(wrong_type), 0, 0));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "an array", stream.launch(kernel, 0, 0, 0));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "300 does not fit", stream.launch(add, inout(x), 300, 0));
  EXPECT_FAILS(OFFRAMP_NOT_MAPPED, "argument 1", stream.launch(add, resident(x), 0, 0));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "is on cpu:1",
               stream.launch(add, device("cpu:1").allocate<float>(1), 0, 0));
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "no OFFRAMP_KERNEL named 'x'", find_kernel("libm.so.6", "x"));
  EXPECT_FAILS(OFFRAMP_UNAVAILABLE, "cannot load", find_kernel("./none.so", "x"));
  stream.finish();
}

RUN_ON_EVERY_DEVICE(Kernels);

void store_pid(Span<int> found) { found[0] = ::getpid(); }

using HostCode = OnEveryDevice;

TEST_P(HostCode, RunsInWorkerAndIsUnsupportedOnOtherDevices) {
  std::vector<int> found{0};
  if (!is_cpu()) {
    const char* expected_message = GetParam() == "remote" ? "does not support user kernels"
                                   : is_opencl()          ? "takes OpenCL C"
                                                          : "not built for cuda:0";
    EXPECT_FAILS(OFFRAMP_UNSUPPORTED, expected_message, stream.launch(store_pid, out(found)));
    return;
  }
  stream.launch(store_pid, out(found)).wait();
  EXPECT_GT(found[0], 0);
  EXPECT_NE(found[0], ::getpid());
  EXPECT_EQ(::waitpid(-1, nullptr, WNOHANG), -1);  // the worker is not a child process
  EXPECT_FAILS(OFFRAMP_UNSUPPORTED, "no native stream", stream.native());
}

RUN_ON_EVERY_DEVICE(HostCode);

TEST(Worker, RunsKernelOnAllThreadsConcurrently) {
  const Stream stream{device("cpu")};
  std::vector<int> counts{0, 0};
  stream
      .launch(
          [](Threads threads, Span<int> counters) {
            const std::atomic_ref arrived{counters[0]};
            for (++arrived; arrived < static_cast<int>(threads.count());) ::sched_yield();
            if (threads.index() == 0) counters[1] = static_cast<int>(threads.count());
          },
          inout(counts))
      .wait();
  EXPECT_EQ(counts[0], counts[1]);
  EXPECT_NE(std::string{stream.info().description}.find(std::to_string(counts[0]) + " thread"),
            std::string::npos);
}

TEST(Worker, KernelExceptionFailsStreamAndDependentStreams) {
  const Device cpu = device("cpu");
  const Stream waiting{cpu};
  std::vector<float> x{1};
  Event succeeded;
  Event skipped;
  {
    const Stream stream{cpu};
    succeeded = stream.launch([] {});
    stream.launch([] { throw std::runtime_error{"no convergence"}; });
    skipped = stream.launch(add, inout(x), 1, 1);
  }
  succeeded.wait();
  EXPECT_FAILS(OFFRAMP_FAILED, "uncaught exception: no convergence", skipped.wait());
  waiting.after(skipped);
  EXPECT_FAILS(OFFRAMP_FAILED, "no convergence", waiting.launch(add, inout(x), 1, 1).wait());
  EXPECT_EQ(x[0], 1);
}

TEST(Worker, KernelSpawnedThreadsCanAppendToResult) {
  const auto append = [](Result<int> found) {
    const auto append_many = [&] {
      for (int i = 0; i < 100'000; ++i) found.push_back(1);
    };
    const std::jthread other{append_many};
    append_many();
  };
  EXPECT_EQ(Stream{device("cpu")}.launch(append, result<int>()).get(), std::vector(200'000, 1));
}

void raise_signal(int signal) {
  std::signal(signal, SIG_DFL);
  sigset_t all{};
  ::sigprocmask(SIG_SETMASK, &all, nullptr);
  std::raise(signal);
}

TEST(Worker, CrashReportsKernelNameAndDeviceReopens) {
  for (const auto& [signal, name] : {std::pair{SIGSEGV, "SIGSEGV"}, {SIGKILL, "SIGKILL"}}) {
    const Stream stream{device("cpu:2")};
    const auto stale_buffer = stream.allocate<float>(1);
    const Event crashed = stream.launch(raise_signal, signal);
    EXPECT_FAILS(OFFRAMP_DEVICE_LOST, "raise_signal(int)", while (!crashed.is_done()){});
    EXPECT_FAILS(OFFRAMP_DEVICE_LOST, name, stream.finish());

    const Stream reopened{device("cpu:2")};
    std::vector<float> x{1};
    reopened.launch(add, inout(x), 1, 1).wait();
    EXPECT_EQ(x[0], 3);
    EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "an earlier cpu:2",
                 reopened.launch(add, stale_buffer, 0, 0));
  }
  const Stream stream{device("cpu:2")};
  EXPECT_FAILS(OFFRAMP_DEVICE_LOST, "exited with status 3",
               stream.launch([] { std::exit(3); }).wait());
}

}  // namespace
}  // namespace offramp
