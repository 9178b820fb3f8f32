#include <offload.h>
#include <stdio.h>

int scale(int value);
void print_target_routines(void);

int main(void) {
  static int array[8];
  int *data = array, thread_count = 0, product = 0, is_static, reference_count;
  void *host_start, *device_start;
  uint64_t bytes, offset, address = 0;

  print_target_routines();
#pragma offload target(mic : 0) in(data : length(8) free_if(0))
  {
#pragma omp parallel
#pragma omp single
    thread_count = omp_get_num_threads();
    product = scale(7);
    address = (uintptr_t)data;
  }
  printf("block %d %d\n", thread_count, product);
  reference_count = _Offload_find_associated_mic_memory(0, data + 3, &host_start, &bytes,
                                                        &device_start, &offset, &is_static);
  printf("memory %d %d %d %d", reference_count, host_start == data, (int)bytes,
         (uintptr_t)device_start == address);
  printf(" %d\n", _Offload_find_associated_mic_memory(0, data + 8, &host_start, &bytes,
                                                      &device_start, &offset, &is_static));
  return 0;
}
