// The API over the process lifecycle: api_lifecycle SCENARIO [ARGUMENT].
#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <offramp/offramp.hpp>
#include <string>
#include <vector>

#include "side_effects.hpp"

namespace {

const SideEffects side_effects{"program"};
const std::vector<int> table{2, 3, 5, 7};
const offramp::Stream stream{offramp::device("cpu")};  // also constructed in a worker
std::vector<char> static_array;

void print_error(const auto& work) {
  try {
    work();
    std::puts("no error");
  } catch (const offramp::Error& error) {
    std::printf("%d: %s\n", error.status(), error.what());
  }
}

void print_table() {
  stream.launch([] { std::printf("stdio %d\n", table.back() + side_effects.setting); }).wait();
  stream.launch([](offramp::Files files) { files.print("files {}\n", table.size()); }).wait();
}

// Each line of input names a library that is renamed to the same path and loaded.
void reload_libraries() {
  for (std::string path; std::getline(std::cin, path);) {
    std::rename(path.c_str(), "kernels.so");
    void* library = ::dlopen("./kernels.so", RTLD_NOW);
    int kernel_version[1]{};
    int function_version[1]{};
    stream.launch(
        static_cast<const offramp_kernel*>(::dlsym(library, "offramp_kernel_get_version")),
        offramp::out(kernel_version));
    stream.launch(
        reinterpret_cast<void (*)(offramp::Span<int>)>(::dlsym(library, "get_version_plain")),
        offramp::out(function_version));
    ::dlclose(library);
    stream.finish();
    std::printf("version %d %d\n", kernel_version[0], function_version[0]);
  }
}

void use_streams_after_fork() {
  std::fflush(stdout);
  if (::fork() == 0) {
    print_error([] { stream.finish(); });
    print_error([] { offramp::Stream{offramp::device("cpu")}.launch([] {}).wait(); });
    std::exit(0);
  }
  int status = -1;
  ::wait(&status);
  print_error([] { stream.launch([] {}).wait(); });
  std::printf("child %d\n", status);
}

void exit_with_pending_work(const std::string& exit_method) {
  const auto* busy_stream = new offramp::Stream{offramp::device("cpu")};
  static_array.resize(64 << 20);
  const auto* buffer = new offramp::Buffer<char>{stream.allocate<char>(static_array.size())};
  for (int copy = 0; copy < 1000; ++copy) busy_stream->copy(static_array, *buffer);
  stream.launch([] { ::pause(); });
  const offramp::Stream local{offramp::device("cpu")};
  local.launch([] { ::pause(); });
  if (exit_method == "exit") std::exit(0);
}

void write_and_exit() {
  const offramp::Stream local{offramp::device("cpu")};
  local.launch([](offramp::Files files) {
    const int file = files.open("lines.txt", "w");
    for (int line = 0; line < 200; ++line) {
      ::usleep(500);
      files.print(file, "{}\n", line);
    }
  });
  local.launch([] { std::puts("stdio"); });
  std::exit(0);
}

void wait_idle() {
  std::vector<int> worker_pid(1'000'000);
  stream
      .launch([](offramp::Threads, offramp::Span<int> id) { id[0] = ::getpid(); },
              offramp::inout(worker_pid))
      .wait();
  std::printf("%d\n", worker_pid[0]);
  std::fflush(stdout);
  std::cin.get();
}

void exceed_memory_limit() {
  print_error([] { stream.allocate<char>(9 << 20); });
  for (int iteration = 0; iteration < 100; ++iteration) {  // in total, far above the limit
    stream.launch([](offramp::Span<char>) { ::usleep(100); },
                  stream.allocate<char>((3 << 20) + (iteration * 5000)));
  }
  const auto slow_kernel = [](offramp::Result<char> output) {
    output.allocate(5 << 20);
    ::usleep(100'000);
  };
  stream.finish();
  {
    const auto discarded = stream.launch(slow_kernel, offramp::result<char>());
    while (stream.info().safe_bytes > 4 << 20) ::usleep(100);
  }
  print_error([] { stream.allocate<char>(7 << 20); });
  const auto unbounded_kernel = [](offramp::Result<double> output) {
    while (true) output.push_back(1);
  };
  print_error([&] { stream.launch(unbounded_kernel, offramp::result<double>()).get(); });
  print_error([] { stream.allocate<char>(7 << 20); });
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape)
  const std::string scenario = argv[1];
  if (scenario == "print") print_table();
  if (scenario == "reload") reload_libraries();
  if (scenario == "fork") use_streams_after_fork();
  if (scenario == "exit_while_busy") exit_with_pending_work(argv[argc - 1]);
  if (scenario == "write") write_and_exit();
  if (scenario == "idle") wait_idle();
  if (scenario == "memory_limit") exceed_memory_limit();
}
