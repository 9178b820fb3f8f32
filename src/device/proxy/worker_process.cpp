#include "device/proxy/worker_process.hpp"

#include <fcntl.h>
#include <sys/auxv.h>

#include <random>

#include "base/error.hpp"
#include "base/process.hpp"
#include "device/proxy/proxy_device.hpp"
#include "device/proxy/server_process.hpp"

namespace offramp {
namespace {

std::vector<std::string> make_worker_environment(int thread_count,
                                                 std::vector<std::string> inherited,
                                                 const std::vector<std::string>* overrides) {
  std::vector<std::string> variables = get_tuning_variables(thread_count);
  const auto extract_variable = [&](std::string_view name) {
    std::string value;
    std::erase_if(inherited, [&](const std::string& entry) {
      if (entry.starts_with(name)) value = entry.substr(name.size());
      return entry.starts_with(name);
    });
    return value;
  };
  for (const std::string& variable : variables)
    extract_variable(variable.substr(0, variable.find('=') + 1));
  extract_variable("LD_AUDIT=");
  variables.insert(
      variables.end(),
      {fmt::format("LD_PRELOAD={}:{}", worker_preload_path, extract_variable("LD_PRELOAD=")),
       "ASAN_OPTIONS=verify_asan_link_order=0:" + extract_variable("ASAN_OPTIONS="),
       // TSan cannot observe how the program orders the worker's threads.
       "TSAN_OPTIONS=report_bugs=0:" + extract_variable("TSAN_OPTIONS="),
       "GFORTRAN_UNBUFFERED_PRECONNECTED=y"});
  if (overrides != nullptr) {
    std::erase_if(inherited, [](const std::string& entry) {
      return !entry.starts_with("LD_") && !entry.starts_with("OFFRAMP_") &&
             !entry.starts_with("OFFLOAD_");
    });
    variables.insert(variables.begin(), overrides->begin(), overrides->end());  // first entry wins
  }
  variables.append_range(inherited);
  return variables;
}

int filter_inheritable(int descriptor) {
  return ::fcntl(descriptor, F_GETFD) == 0 ? descriptor : -1;
}

}  // namespace

ProcessEnvironment ProcessEnvironment::capture() {
  std::error_code ignored;
  return {get_current_environment(), std::filesystem::current_path(ignored)};
}

std::unique_ptr<Device> open_worker(int ordinal, int thread_count,
                                    const ProcessEnvironment& initial,
                                    const std::vector<std::string>* overrides) {
  // In these cases nothing would be preloaded, and the program's own `main` would run again.
  if (::getauxval(AT_SECURE) != 0 || ::getauxval(AT_BASE) == 0) {
    fail(ErrorCode::unavailable,
         "a program that is setuid, has capabilities or was started by ld.so cannot have a CPU "
         "worker");
  }
  const std::string path = get_private_file("libofframp-worker.so");
  const FileDescriptor library{
      check_system_call(::open(path.c_str(), O_RDONLY | O_CLOEXEC), "open " + path)};

  std::random_device random;
  const std::string name = fmt::format("offramp-worker-{:08x}{:08x}", random(), random());
  std::optional<Socket> listener = Socket::listen(name);
  std::error_code ignored;
  Process launcher{
      {.arguments = {"/proc/self/exe", "--offramp-worker", std::to_string(ordinal)},
       .environment = make_worker_environment(thread_count, initial.environment, overrides),
       .descriptors = {-1, filter_inheritable(STDOUT_FILENO), filter_inheritable(STDERR_FILENO),
                       listener->get_fd(), library.get_fd()},
       .isolation = ProcessIsolation::own_session,
       .directory =
           std::filesystem::is_directory(initial.directory, ignored) ? initial.directory : ""}};
  listener.reset();
  if (const int status = launcher.wait(); status != 0) {
    fail(ErrorCode::unavailable, "cannot re-execute the program as a worker (exit status {})",
         status);
  }
  return open_proxy_device([&] { return Connection{Socket::connect(name), nullptr, true}; });
}

}  // namespace offramp
