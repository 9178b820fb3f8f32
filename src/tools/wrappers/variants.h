/* Declares the condition that offramp-variants substitutes for kind(host). */
#ifndef __ASSEMBLER__
extern int offramp_is_initial_device(void) __asm__("omp_is_initial_device");
#endif
