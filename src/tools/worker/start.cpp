// Turns a second instance of a program into its CPU worker when preloaded.
//
// The main thread runs the program's constructors under a system call filter, then `worker_main`.
// Kernel threads descend from a thread that was started before the filter was installed.
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <cstdlib>
#include <future>

#include "base/error.hpp"
#include "base/text.hpp"
#include "device/cpu/cpu_device.hpp"
#include "device/proxy/session.hpp"
#include "device/proxy/worker_process.hpp"
#include "tools/worker/library_loader.hpp"
#include "tools/worker/supervisor.hpp"
#include "tools/worker/syscall_filter.hpp"

namespace offramp {
namespace {

struct Worker {
  int ordinal;
  Socket client;
  LibraryLoader libraries;
  std::optional<OutputSuppressor> suppressor;
  std::promise<void> constructed;
};

constinit Worker* worker_state = nullptr;

// Under `ulimit -s unlimited`, as Fortran's arrays often need, a thread would get only 2 MiB.
void raise_default_stack_size() {
  rlimit stack{};
  pthread_attr_t attributes;
  if (::getrlimit(RLIMIT_STACK, &stack) != 0 || stack.rlim_cur != RLIM_INFINITY ||
      ::pthread_getattr_default_np(&attributes) != 0) {
    return;
  }
  ::pthread_attr_setstacksize(&attributes, GiB);
  ::pthread_setattr_default_np(&attributes);
  ::pthread_attr_destroy(&attributes);
}

[[noreturn]] void* serve_kernels(void* /*unused*/) {
  worker_state->constructed.get_future().wait();
  proxy::configure_server_process();
  raise_default_stack_size();
  const std::unique_ptr device = open_cpu_device(worker_state->ordinal, DeviceUsage::kernels);
  proxy::serve_client(
      [&]() -> Device& { return *device; }, worker_state->client,
      [](const CodeLocation& code) { return worker_state->libraries.resolve_address(code); });
  ::_exit(EXIT_SUCCESS);
}

// The library is marked to be initialized before all others, even libc.
[[gnu::constructor]] void initialize_worker(int /*count*/, char** arguments) {
  ::fcntl(worker_listener_descriptor + 1, F_SETFD, FD_CLOEXEC);  // this library, for backtraces
  if (::_Fork() != 0) ::_exit(EXIT_SUCCESS);  // so the program never waits for the worker
  ::prctl(PR_SET_NAME, "offramp-worker");
  std::optional<Socket> client;
  if (const Socket listener{FileDescriptor{worker_listener_descriptor}};
      listener.is_readable(std::chrono::minutes{1})) {
    client = listener.accept();
  }
  if (!client) ::_exit(EXIT_FAILURE);
  worker_state = new Worker{parse_leading_integer(arguments[2]), std::move(*client)};
  try {
    fork_supervised_worker(worker_state->client);
    pthread_t thread{};
    errno = ::pthread_create(&thread, nullptr, serve_kernels, nullptr);
    if (errno != 0) fail_errno("start a worker's thread");
    if (!filter_thread_syscalls()) fail_errno("filter the system calls of static constructors");
  } catch (const Error& error) {
    proxy::reject_client(error, worker_state->client);
    ::_exit(EXIT_FAILURE);
  }
  worker_state->suppressor.emplace();
}

int worker_main(int /*count*/, char** /*arguments*/, char** /*environment*/) {
  worker_state->suppressor.reset();
  // Programs that kernels start must not become workers.
  ::setenv("LD_PRELOAD",
           get_environment_value("LD_PRELOAD").substr(worker_preload_path.size() + 1).c_str(), 1);
  // A kernel that calls exit must not run the program's destructors.
  ::on_exit(
      [](int status, void*) {
        std::fflush(stdout);
        ::_exit(status);
      },
      nullptr);
  notify_started();
  worker_state->constructed.set_value();
  worker_state->libraries.run_load_loop();
}

}  // namespace
}  // namespace offramp

extern "C" {

/// Tells libofframp, if the program links it, that it runs in a worker.
[[gnu::visibility("default")]] extern const bool offramp_is_worker = true;

[[gnu::visibility("default")]] int __libc_start_main(decltype(offramp::worker_main)* /*main*/,
                                                     int count, char** arguments, void* init,
                                                     void* fini, void* loader_fini, void* stack) {
  const auto start =
      reinterpret_cast<decltype(&__libc_start_main)>(::dlsym(RTLD_NEXT, "__libc_start_main"));
  return start(offramp::worker_main, count, arguments, init, fini, loader_fini, stack);
}
}
