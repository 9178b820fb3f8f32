// The engine library without the loader module, so that sanitizers can run it.
#include <dlfcn.h>
#include <gtest/gtest.h>
#include <link.h>

#include <csignal>
#include <filesystem>
#include <thread>

#include "base/process.hpp"
#include "base/text.hpp"
#include "calls/encode.hpp"
#include "calls/lapack_encode.hpp"
#include "frontends/intercept/hook.hpp"
#include "job/service.hpp"
#include "offload/calibration/sample_problem.hpp"
#include "test_devices.hpp"

namespace offramp {
namespace {

/// Does the work of `offramp run` and of the loader module, for OpenBLAS and all test devices.
class EngineHost {
 public:
  /// Like the engine, it is never destroyed.
  static EngineHost& get_instance() {
    static auto* instance = new EngineHost;
    return *instance;
  }

  /// Routes a call as the loader module does. Returns whether the engine completed it.
  bool route_call(Routine routine, Word* frame, const FftCall* fft = nullptr) {
    Hook& hook = hooks_[routine.get_index()];
    const CallResult result = engine_->route({hook, frame, 1 << 30, fft, hooks_, job, 1});
    if (!result.is_complete && fft == nullptr)
      call_with_frame(hook.original, *reinterpret_cast<Frame*>(frame));
    return result.is_complete;
  }

  JobService service{make_settings()};
  JobState& job = service.get_state();
  const MathLibrary library{SharedLibrary{{"libopenblas.so.0"}}};

 private:
  EngineHost() {
    // Static, so that it stops before the objects that the service uses are destroyed.
    static const std::jthread service_thread{[this](const std::stop_token& stop) {
      auto [reader, writer] = Socket::create_pair();
      const std::stop_callback wake_service{stop, [&] { writer.send(char{}); }};
      service.serve_until_readable(reader.get_fd());
    }};
    link_map* map = nullptr;
    ::dlinfo(::dlopen("libopenblas.so.0", RTLD_NOW), RTLD_DI_LINKMAP, static_cast<void*>(&map));
    for (std::size_t index = 0; index < routine_count; ++index) {
      Hook& hook = hooks_[index];
      hook.routine = Routine::from_index(index);
      hook.original = ::dlsym(map, SymbolName{hook.routine, default_mangling}.c_str());
      if (hook.routine == fft_routine) hook.original = map;  // never called
      hook.library = hook.original != nullptr ? map : nullptr;
    }
    engine_->add_library(*map, hooks_, job);
  }

  static JobSettings make_settings() {
    JobSettings settings{.mode = OffloadMode::always, .max_tile_size = 16};
    for (const DeviceName name : get_test_devices())
      settings.device_names[settings.device_count++] = name;
    return settings;
  }

  const EngineInterface* engine_ =
      SharedLibrary{{get_private_file("libofframp-engine.so")}}.get_function<EngineInterface>(
          engine_interface_name);
  std::array<Hook, routine_count> hooks_{};
};

thread_local bool was_offloaded = false;
thread_local Routine current_routine;

/// Stands in for a thunk: `invoke` calls it with the routine's Fortran arguments.
template <std::size_t... Position>
void enter_engine(decltype(Word{Position})... words) {
  Frame frame{};
  ((frame.words[Frame::get_integer_word(Position)] = words), ...);
  was_offloaded = EngineHost::get_instance().route_call(current_routine, frame.words.data());
}

template <std::size_t... Position>
void* get_thunk(std::index_sequence<Position...> /*positions*/) {
  return reinterpret_cast<void*>(&enter_engine<Position...>);
}

bool call_through_engine(const auto& call) {
  MathLibrary thunks{Convention::fortran};
  thunks.add_routine(current_routine = call.routine,
                     get_thunk(std::make_index_sequence<Frame::max_integers>{}));
  thunks.run(call);
  return was_offloaded;
}

/// Checks C += A B on matrices of twos. Returns whether the engine completed it.
bool multiply(std::int64_t n) {
  std::vector<double> values(3 * n * n, 2);
  BlasCall call =
      make_square_call({Family::gemm, Precision::d}, n, Location::from_pointer(values.data()));
  call.beta = one;
  const bool is_complete = call_through_engine(call);
  EXPECT_EQ(std::ranges::count(values, (4.0 * n) + 2), n * n);
  return is_complete;
}

/// Compares dsyev's eigenvalues with the host's. Returns whether the engine completed it.
bool solve_eigenproblem(std::int64_t n) {
  const MathLibrary& library = EngineHost::get_instance().library;
  const LapackCall sizes =
      make_square_call({.routine = {Family::syev, Precision::d}, .jobz = 'V'}, n);
  SampleProblem actual{sizes, &library};
  SampleProblem expected{sizes, &library};
  const LapackCall& call = actual.reset_inputs();
  const LapackCall& host_call = expected.reset_inputs();
  const bool is_complete = call_through_engine(call);
  library.run(host_call);
  const auto get_value = [](const LapackCall& solved, std::int64_t index) {
    return reinterpret_cast<const double*>(solved[Argument::w].start.get_pointer())[index];
  };
  for (std::int64_t i = 0; i < n; ++i)
    EXPECT_NEAR(get_value(call, i), get_value(host_call, i), 1e-12);
  return is_complete;
}

/// Checks the transform of a constant. Returns whether the engine completed it.
bool transform_constant(std::int64_t n) {
  std::vector<double> values(2 * n * n, 1);
  auto call = std::get<FftCall>(resize_call(FftCall{.shape{.is_double = true}}, n));
  call.input = call.output = Location::from_pointer(values.data());
  Frame frame{};
  const bool is_complete =
      EngineHost::get_instance().route_call(fft_routine, frame.words.data(), &call);
  EXPECT_NEAR(values[0], is_complete ? n * n : 1, 1e-9);
  return is_complete;
}

void run_on_threads(const std::function<void()>& work) {
  const std::array threads{std::jthread{work}, std::jthread{work}, std::jthread{work}};
}

class Engine : public testing::Test {
 protected:
  JobState& job = EngineHost::get_instance().job;
  RoutineCounters& dgemm_counters = job.routines[Routine{Family::gemm, Precision::d}.get_index()];
};

// First, so that the devices are not open yet.
TEST_F(Engine, ConcurrentDefaultModeCallsOpenDeviceOnlyForFasterPlan) {
  job.settings.mode = OffloadMode::automatic;
  run_on_threads([] {
    EXPECT_FALSE(multiply(100));
    EXPECT_FALSE(transform_constant(64));
    EXPECT_TRUE(solve_eigenproblem(300));
  });
}

TEST_F(Engine, ConcurrentForcedCallsAreOffloaded) {
  job.settings.mode = OffloadMode::always;
  run_on_threads([] {
    for (std::int64_t n = 30; n < 35; ++n)
      EXPECT_TRUE(multiply(n) && solve_eigenproblem(n) && transform_constant(n));
  });
  for (const DeviceName name : get_test_devices())
    EXPECT_GT(job.get_device_counters(name).kernel_count, 0);
}

TEST_F(Engine, CallsSurviveServerExitAndRestartIt) {
  job.settings.mode = OffloadMode::always;
  ASSERT_TRUE(multiply(40));
  for (const auto& entry : std::filesystem::directory_iterator{"/proc"}) {
    const pid_t pid = parse_leading_integer(entry.path().filename().string());
    if (pid <= 0 || read_process_status(pid).parent_pid != ::getpid()) continue;
    ::kill(pid, SIGKILL);
    while (read_process_status(pid).state != 'Z') std::this_thread::yield();
  }
  const std::uint64_t offloaded_before = dgemm_counters.offloaded;
  run_on_threads([] { multiply(40); });
  EXPECT_GT(dgemm_counters.fallbacks, 0);
  EXPECT_TRUE(multiply(40));
  EXPECT_GT(dgemm_counters.offloaded, offloaded_before);
}

}  // namespace
}  // namespace offramp
