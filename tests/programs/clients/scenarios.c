/* scenarios NAME: process, thread and signal scenarios around BLAS calls. Exits with 0 on success.
 */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <fenv.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "multiply.h"

Dgemm dgemm_;

static void print_line(const char* text) {
  puts(text);
  fflush(stdout);
}

static void wait_for_success(pid_t child) {
  int status = -1;
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

static void check_no_children(void) {
  multiply(dgemm_, 20);
  REQUIRE(wait(nullptr) == -1 && errno == ECHILD);
}

static void close_all_descriptors(void) {
  multiply(dgemm_, 20);
  REQUIRE(dup(0) == 3); /* so Offramp holds no descriptor */
  closefrom(0);
  for (int descriptor = 0; descriptor < 16; ++descriptor) creat("data", 0600);
  multiply(dgemm_, 700); /* needs a new buffer, and so a request to the server */
  struct stat data;
  REQUIRE(stat("data", &data) == 0 && data.st_size == 0);
}

static atomic_int should_stop;

static void* multiply_until_stopped(void* unused) {
  while (!should_stop) multiply(dgemm_, 150);
  return unused;
}

static void fork_during_call(void) {
  multiply(dgemm_, 20);
  pthread_t thread;
  pthread_create(&thread, nullptr, multiply_until_stopped, nullptr);
  for (int i = 0; i < 20; ++i) {
    const pid_t child = fork();
    if (child == 0) {
      multiply(dgemm_, 30);
      _exit(0);
    }
    wait_for_success(child);
  }
  should_stop = 1;
  pthread_join(thread, nullptr);
}

static void fork_during_first_call(void) {
  pthread_t thread;
  pthread_create(&thread, nullptr, multiply_until_stopped, nullptr);
  pid_t children[12];
  for (int i = 0; i < 12; ++i) {
    children[i] = fork();
    if (children[i] == 0) {
      multiply(dgemm_, 30);
      exit(0);
    }
  }
  for (int i = 0; i < 12; ++i) wait_for_success(children[i]);
  should_stop = 1;
  pthread_join(thread, nullptr);
}

static void mix_large_and_small_calls(void) {
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) pthread_create(&threads[i], nullptr, multiply_until_stopped, nullptr);
  for (int i = 0; i < 3; ++i) multiply(dgemm_, 700);
  should_stop = 1;
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], nullptr);
}

static void call_pthread_exit(void) {
  multiply(dgemm_, 20);
  printf("flushed at exit");
  pthread_exit(nullptr);
}

static void exit_during_call(void) {
  pthread_t thread;
  pthread_create(&thread, nullptr, multiply_until_stopped, nullptr);
  multiply(dgemm_, 300);
}

static void* multiply_200_times(void* unused) {
  for (int i = 0; i < 200; ++i) multiply(dgemm_, 5 + i % 40);
  return unused;
}

static void run_eight_threads(void) {
  pthread_t threads[8];
  for (int i = 0; i < 8; ++i) pthread_create(&threads[i], nullptr, multiply_200_times, nullptr);
  for (int i = 0; i < 8; ++i) pthread_join(threads[i], nullptr);
}

static void* multiply_once(void* unused) {
  multiply(dgemm_, 2);
  return unused;
}

static void run_5000_small_stack_threads(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 98304); /* OpenBLAS's own variables take 60 KiB of it */
  for (int i = 0; i < 5000; ++i) {
    pthread_t thread;
    REQUIRE(pthread_create(&thread, &attributes, multiply_once, nullptr) == 0);
    pthread_join(thread, nullptr);
  }
}

static void run_on_16_kib_stack(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 16384);
  pthread_t thread;
  REQUIRE(pthread_create(&thread, &attributes, multiply_once, nullptr) == 0);
  pthread_join(thread, nullptr);
}

/* pthread_create then fails with EAGAIN, as under ulimit -u. */
static void fail_thread_creation(void) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 1UL << 47);
  pthread_setattr_default_np(&attributes);
  multiply(dgemm_, 20);
}

static void exhaust_memory_once(void) {
  long page_count = 0;
  FILE* sizes = fopen("/proc/self/statm", "r");
  REQUIRE(sizes != nullptr && fscanf(sizes, "%ld", &page_count) == 1 && fclose(sizes) == 0);
  struct rlimit original;
  getrlimit(RLIMIT_AS, &original);
  setrlimit(RLIMIT_AS, &(struct rlimit){(page_count + 4096) * 4096, original.rlim_max});
  multiply(dgemm_, 200);
  setrlimit(RLIMIT_AS, &original);
  multiply(dgemm_, 200);
  multiply(dgemm_, 200);
}

static double square(double value) {
  const int n = 1;
  const double one = 1;
  const double zero = 0;
  double result = 0;
  dgemm_("N", "N", &n, &n, &n, &one, &value, &n, &value, &n, &zero, &result, &n, 1, 1);
  return result;
}

static void check_errno_and_fp_flags(void) {
  feclearexcept(FE_ALL_EXCEPT);
  feraiseexcept(FE_DIVBYZERO);
  errno = EDOM;
  REQUIRE(square(3) == 9 && errno == EDOM && fetestexcept(FE_ALL_EXCEPT) == FE_DIVBYZERO);
  REQUIRE(square(1e200) > 1e308 && fetestexcept(FE_OVERFLOW | FE_INVALID) == FE_OVERFLOW);
}

static void trap_overflow(void) {
  feenableexcept(FE_OVERFLOW | FE_INVALID | FE_DIVBYZERO);
  multiply(dgemm_, 20);
  print_line("no trap yet");
  square(1e200);
}

static void round_upward(void) {
  fesetround(FE_UPWARD);
  REQUIRE(square(1 + 0x1p-52) == 1 + 0x3p-52);
}

static volatile sig_atomic_t signals_caught;

static void catch_signal(int signal_number) { signals_caught += signal_number != 0; }

/* Multiplies once for each line of input, and then prints the number of signals caught. */
static void multiply_per_input_line(void) {
  signal(SIGINT, catch_signal);
  signal(SIGUSR1, catch_signal);
  char line[16] = "20";
  do {
    multiply(dgemm_, atoi(line));
    printf("caught %d\n", signals_caught);
    fflush(stdout);
  } while (fgets(line, sizeof line, stdin) != nullptr && atoi(line) > 0);
}

/* A signal that all of the program's threads block must stay pending. */
static void wait_for_blocked_signal(void) {
  sigset_t set;
  sigemptyset(&set);
  sigaddset(&set, SIGUSR2);
  multiply(dgemm_, 200);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  kill(getpid(), SIGUSR2);
  usleep(20000);
  REQUIRE(sigwaitinfo(&set, nullptr) == SIGUSR2);
}

static void close_stdout_early(void) {
  multiply(dgemm_, 20);
  print_line("done");
  close(STDOUT_FILENO);
  getchar();
}

int main(int argc, char** argv) {
#define SCENARIO(name) \
  {                    \
    #name, name        \
  }
  const struct {
    const char* name;
    void (*run)(void);
  } scenarios[] = {
      SCENARIO(check_no_children),
      SCENARIO(fork_during_first_call),
      SCENARIO(mix_large_and_small_calls),
      SCENARIO(call_pthread_exit),
      SCENARIO(close_all_descriptors),
      SCENARIO(fork_during_call),
      SCENARIO(exit_during_call),
      SCENARIO(run_eight_threads),
      SCENARIO(run_5000_small_stack_threads),
      SCENARIO(run_on_16_kib_stack),
      SCENARIO(fail_thread_creation),
      SCENARIO(exhaust_memory_once),
      SCENARIO(check_errno_and_fp_flags),
      SCENARIO(trap_overflow),
      SCENARIO(round_upward),
      SCENARIO(multiply_per_input_line),
      SCENARIO(wait_for_blocked_signal),
      SCENARIO(close_stdout_early),
  };
  for (size_t i = 0; argc == 2 && i < sizeof scenarios / sizeof *scenarios; ++i) {
    if (strcmp(argv[1], scenarios[i].name) == 0) {
      scenarios[i].run();
      return 0;
    }
  }
  return 98;
}
