/* A library with far more static thread-local storage than any fixed reserve covers. */
__thread char scratch[300000] __attribute__((tls_model("initial-exec")));

char* get_scratch_address(void) { return scratch; }
