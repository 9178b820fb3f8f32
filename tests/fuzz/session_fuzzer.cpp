// The libFuzzer target that scripts/fuzz runs.
#include "fuzz/session_input.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  offramp::serve_hostile_client({data, size});
  return 0;
}
