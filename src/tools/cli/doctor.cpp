// Implements `offramp doctor`.
#include <sys/resource.h>

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "base/text.hpp"
#include "device/install_command.hpp"
#include "device/proxy/local_device.hpp"
#include "offload/plan/build_plans.hpp"
#include "tools/cli/commands.hpp"
#include "tools/cli/doctor_program.hpp"
#include "tools/cli/machine.hpp"

namespace offramp {
namespace {

void check_round_trip(Context& context) {
  std::vector<std::uint32_t> sent(MiB);
  std::iota(sent.begin(), sent.end(), 1);
  std::vector<std::uint32_t> received(sent.size());
  const Extent extent{sent.size() * sizeof sent[0]};
  const Pool::Block block = context.get_device_pool().acquire_block(extent.get_bytes());
  Stream stream{context};
  stream.upload({*block}, sent.data(), 0, extent);
  stream.download(received.data(), 0, {*block}, extent).wait();
  if (received != sent)
    fail(ErrorCode::device_lost,
         "downloaded data differs from uploaded data; test the device's memory");
}

template <class Real>
void check_gemm(DeviceContext& device_context, Precision precision) {
  constexpr std::size_t n = 64;
  std::vector<Real> matrices(all_operands.size() * n * n, 3);
  run_on_device(
      make_square_call({Family::gemm, precision}, n, Location::from_pointer(matrices.data())),
      device_context);
  if (std::ranges::count(matrices, 9.0 * n) != n * n) {
    fail(ErrorCode::device_lost, "gemm returned an incorrect result; reinstall the device's BLAS");
  }
}

void check_device(Findings& findings, const Json& device) {
  const DeviceName name = DeviceName::parse(device.at("name").get<std::string>());
  const std::string label = name.to_string();
  findings.add_pass(label, device.at("description").get<std::string>());
  try {
    ProcessResources resources{1};
    DeviceCounters counters{};
    DeviceContext device_context{open_local_device(name), {}, resources, counters};
    Context& context = device_context.get_context();
    check_round_trip(context);
    const bool has_doubles = context.get_info().has_doubles;
    if (has_doubles) {
      check_gemm<double>(device_context, Precision::d);
    } else {
      check_gemm<float>(device_context, Precision::s);
      findings.add_note(label, "no FP64 support, so double-precision calls run on the host");
    }
    findings.add_pass(label, fmt::format("a round trip of 4 MiB and {} are correct",
                                         has_doubles ? "a dgemm" : "an sgemm"));

    LapackCall factor{.routine = {Family::potrf, Precision::d}, .n = 1};
    const FftCommand transform{{.is_double = has_doubles, .rank = 1, .sizes = {8}}};
    const std::string lapack_advice{name.get_backend().lapack_advice};
    const std::string fft_advice{name.get_backend().fft_advice};
    for (const auto& [command, library_name, advice] :
         {std::tuple<Command, const char*, std::string>{factor, "LAPACK", lapack_advice},
          {transform, "FFT", fft_advice}}) {
      if (context.get_device().prepare(command)) {
        findings.add_pass(label, fmt::format("supports {} calls", library_name));
      } else {
        const std::string install_command =
            name.get_backend().is_surveyed ? ": " + format_cuda_install_command() : "";
        findings.add_note(label, fmt::format("{} calls run on the host; {}{}", library_name, advice,
                                             install_command));
      }
    }
  } catch (const Error& error) {
    findings.add_failure(label, error.what());
  }
}

void check_limits(Findings& findings, const Json& host) {
  const std::uint64_t safe_bytes = host.at("safe_bytes");
  const std::string summary = fmt::format(
      "{} of {} can be allocated safely{}", format_bytes(safe_bytes),
      format_bytes(host.at("total_bytes")),
      host.at("cgroup").is_null() ? "" : " in cgroup " + host.at("cgroup").get<std::string>());
  if (safe_bytes >= 128 * MiB) {
    findings.add_pass("memory", summary);
  } else {
    findings.add_failure("memory", summary + "; free memory, or raise the job's limit");
  }

  const auto get_soft_limit = [](auto resource) {
    rlimit limit{};
    ::getrlimit(resource, &limit);
    return limit.rlim_cur;
  };
  // NVIDIA's driver pins memory by itself, and the round trip above shows whether it could.
  const rlim_t lock_limit = get_soft_limit(RLIMIT_MEMLOCK);
  findings.add_pass(
      "locked",
      (lock_limit == RLIM_INFINITY ? "no limit" : "ulimit -l is " + format_bytes(lock_limit)) +
          "; if pinning fails above, raise it");
  if (get_soft_limit(RLIMIT_AS) != RLIM_INFINITY ||
      get_soft_limit(RLIMIT_FSIZE) < host_memory_limit) {
    findings.add_note("limits",
                      "ulimit -v or -f may prevent a device from starting; set them to unlimited");
  }
}

void check_machine(Findings& findings) {
  const Json machine = describe_machine();
  for (const Json& device : machine.at("devices")) check_device(findings, device);
  for (const Json& device : machine.at("unavailable")) {
    const std::string name = device.at("name");
    const std::string reason = device.at("reason");
    // A machine without a GPU is normal.
    if (DeviceName::parse(name).backend_index == find_default_device().backend_index) {
      findings.add_failure(name, reason);
    } else {
      findings.add_note(name, reason);
    }
  }
  check_limits(findings, machine.at("pools").front());
  check_interception(findings);
}

}  // namespace

void add_doctor_command(CLI::App& app, Invocation& invocation) {
  CLI::App& doctor = *app.add_subcommand(
      "doctor", "Check this machine, or which calls of a program Offramp can intercept");
  doctor.footer("Examples:\n  offramp doctor\n  offramp doctor pw.x\n  offramp doctor fields.so");
  const auto program = std::make_shared<std::string>();
  doctor.add_option("program", *program, "A program or library to inspect; it is not run");
  doctor.callback([program, &invocation] {
    Findings findings;
    if (invocation.verbatim.size() > 1) *program = invocation.verbatim[1];
    if (program->empty()) {
      check_machine(findings);
    } else {
      check_program(findings, *program);
    }
    invocation.exit_code = findings.has_failure() ? EXIT_FAILURE : EXIT_SUCCESS;
  });
}

}  // namespace offramp
