// The entry point for Fourier transforms.
#include "calls/validator.hpp"
#include "frontends/api/arguments.hpp"
#include "frontends/api/math_calls.hpp"

using namespace offramp;
using namespace offramp::api;

namespace {

FftShape make_shape(offramp_fft_kind kind, int real_bytes, int rank, const std::int64_t* sizes) {
  constexpr Validator validator = throwing_validator;
  validator.check_range("kind", static_cast<unsigned>(kind), 0, OFFRAMP_COMPLEX_TO_REAL);
  validator.check(real_bytes == 4 || real_bytes == 8, "real_bytes", real_bytes, "4 or 8");
  validator.check_range("rank", rank, 1, max_fft_rank);
  require_non_null(sizes, "sizes");
  FftShape shape{static_cast<FftKind>(kind), real_bytes == 8};
  constexpr std::array names{"sizes[0]", "sizes[1]", "sizes[2]"};
  static_assert(names.size() == max_fft_rank);
  for (int i = 0; i < rank; ++i) {
    validator.check_min(names[i], sizes[i], shape.is_real() && i == rank - 1 ? 2 : 1);
    if (sizes[i] > 1) shape.sizes[shape.rank++] = sizes[i];
  }
  validator.check(shape.rank > 0, "product(sizes)", 1, "at least 2");
  check_arguments(FftCommand{shape});
  return shape;
}

Event enqueue_transform(Runtime& runtime, OpenStream& open_stream, const FftShape& shape,
                        const offramp_arg& input_arg, const offramp_arg& output_arg) {
  ArrayArguments arrays{runtime, open_stream};
  const auto add_array = [&](const offramp_arg& array, bool is_input) {
    const Precision precision = shape.get_precision(is_input);
    return arrays.add(array, get_type_code(precision), get_element_bytes(precision));
  };
  const DeviceRange input = add_array(input_arg, true);
  const DeviceRange output = add_array(output_arg, false);
  const std::uint64_t count = input.bytes / shape.get_stored_bytes(true);
  if (input.bytes % shape.get_stored_bytes(true) != 0 ||
      output.bytes != count * shape.get_stored_bytes(false)) {
    fail(ErrorCode::bad_argument,
         "each transform reads {} bytes and writes {}, but input has {} bytes and output has {}",
         shape.get_stored_bytes(true), shape.get_stored_bytes(false), input.bytes, output.bytes);
  }
  if (count == 0) return open_stream.stream.record();
  const FftCommand call{shape, static_cast<std::int64_t>(count), input.get_location(),
                        output.get_location()};
  return arrays.copy_out(submit_plan(open_stream, arrays, call).done);
}

}  // namespace

offramp_status offramp_fft(offramp_stream stream, offramp_fft_kind kind, int real_bytes, int rank,
                           const int64_t* sizes, const offramp_arg* input,
                           const offramp_arg* output, offramp_event* done) {
  return catch_as_status([&](Runtime& runtime) {
    const auto open_stream = runtime.handles.get_stream(stream);
    try {
      set_event(
          done, stream,
          enqueue_transform(runtime, *open_stream, make_shape(kind, real_bytes, rank, sizes),
                            require_non_null(input, "input"), require_non_null(output, "output"))
              .get_step());
      count_call(runtime.job.get_state(), fft_routine);
    } catch (const Error& error) {
      fail(error.get_code(), "an FFT on {}: {}", open_stream->device->name.to_string(),
           error.what());
    }
  });
}
