/* Blocks that use globals only through the functions that they call. */
#include <stdio.h>

#pragma offload_attribute(push, target(mic))
extern int call_count;
int add_offset(int value);
static int scale = 1;
static int apply_scale(int value) { return scale * value; }
#pragma offload_attribute(pop)

void set_offset(int value);

int main(void) {
  int first = 0;
  int second = 0;
  scale = 5;
#pragma offload target(mic)
  first = apply_scale(2);
  scale = 6;
#pragma offload target(mic)
  second = apply_scale(2);
  printf("%d %d\n", first, second);

  set_offset(7);
#pragma offload target(mic)
  first = add_offset(add_offset(0));
  printf("%d %d\n", first, call_count);

#pragma offload target(mic)
  {
    int (*const function)(int) = add_offset;
    first = function(first);
  }
  printf("%d %d\n", first, call_count);

  set_offset(8);
#pragma offload target(mic : 0) signal(&first)
  first = add_offset(0);
#pragma offload_wait target(mic : 0) wait(&first)
  printf("%d %d\n", first, call_count);
  return 0;
}
