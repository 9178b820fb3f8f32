/* long_jump MICROSECONDS...: a signal handler exits a dgemm by siglongjmp after each delay, as
 * interpreters do on Ctrl-C. Exits with 0 if nothing wrote to the output after the jump. */
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#include "multiply.h"

Dgemm dgemm_;

constexpr int order = 1500;
static const double zeros[order * order];
static double product[order * order];
static sigjmp_buf jump_buffer;

static void handle_alarm(int signal_number) { siglongjmp(jump_buffer, signal_number); }

static void multiply_until_interrupted(int microseconds) {
  static double operand[order * 8];
  for (int i = 0; i < order * 8; ++i) operand[i] = 1;
  if (sigsetjmp(jump_buffer, 1) != 0) return;
  setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = microseconds}, nullptr);
  while (true) {
    dgemm_("N", "T", &order, &order, &(int){8}, &(double){1}, operand, &order, operand, &order,
           &(double){0}, product, &order, 1, 1);
  }
}

int main(int argc, char** argv) {
  signal(SIGALRM, handle_alarm);
  for (int index = 1; index < argc; ++index) {
    multiply_until_interrupted(atoi(argv[index]));
    memset(product, 0, sizeof product);
    usleep(30000);
    // NOLINTNEXTLINE(bugprone-suspicious-memory-comparison)
    REQUIRE(memcmp(product, zeros, sizeof product) == 0);
    multiply(dgemm_, 20);
  }
  return 0;
}
