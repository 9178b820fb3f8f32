// Tests FFTs on every device against the definition of the DFT.
#include "offload/plan/build_plans.hpp"

#include <complex>
#include <numbers>

#include "runtime/fixture.hpp"

namespace offramp {
namespace {

using Complex = std::complex<double>;

/// Transforms a dense batch in which each input has exactly one nonzero element.
template <class Real>
void expect_plane_waves(DeviceContext& device_context, FftKind kind,
                        const std::vector<std::int64_t>& sizes, std::int64_t count) {
  FftCall call{
      .is_supported = true, .shape = {kind, sizeof(Real) == 8, sizes.size()}, .loop_count = 1};
  std::ranges::copy(sizes, call.shape.sizes.begin());
  Dimension& loop = call.loop_dimensions[0] = {count, 1, 1};
  for (std::size_t i = sizes.size(); i-- > 0;) {
    call.dimensions[i] = {sizes[i], loop.input_stride, loop.output_stride};
    loop.input_stride *= call.shape.get_stored_size(i, true);
    loop.output_stride *= call.shape.get_stored_size(i, false);
  }
  const int input_parts = kind == FftKind::real_to_complex ? 1 : 2;
  const int output_parts = kind == FftKind::complex_to_real ? 1 : 2;
  std::vector<Real> input(count * loop.input_stride * input_parts);
  std::vector<Real> output(count * loop.output_stride * output_parts);
  call.input = Location::from_pointer(input.data());
  call.output = Location::from_pointer(output.data());
  const auto get_impulse_index = [&](std::int64_t batch_index) {
    return batch_index * 7 % loop.input_stride;
  };
  const Complex amplitude{2, input_parts == 2 ? 1.0 : 0.0};
  for (std::int64_t batch_index = 0; batch_index < count; ++batch_index) {
    Real* element =
        &input[((batch_index * loop.input_stride) + get_impulse_index(batch_index)) * input_parts];
    element[input_parts - 1] = amplitude.imag();
    element[0] = amplitude.real();
  }
  const std::vector<Real> input_before = input;

  ASSERT_TRUE(run_on_device(call, device_context));
  EXPECT_TRUE(input == input_before);
  const bool is_backward = kind == FftKind::backward || kind == FftKind::complex_to_real;
  for (std::int64_t index = 0; index < count * loop.output_stride; index += 1 + (index / 1000)) {
    double turns = 0;
    std::int64_t frequency = 0;
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      const Dimension& dimension = call.dimensions[i];
      frequency = get_impulse_index(index / loop.output_stride) / dimension.input_stride %
                  call.shape.get_stored_size(i, true);
      const std::int64_t coordinate =
          index / dimension.output_stride % call.shape.get_stored_size(i, false);
      turns +=
          static_cast<double>(frequency * coordinate % sizes[i]) / static_cast<double>(sizes[i]);
    }
    Complex expected =
        amplitude * std::polar(1.0, (is_backward ? 2 : -2) * std::numbers::pi * turns);
    if (output_parts == 1) expected = expected.real() * (2 * frequency % sizes.back() == 0 ? 1 : 2);
    const Complex actual{output[index * output_parts],
                         output_parts == 2 ? output[(index * 2) + 1] : 0};
    ASSERT_LT(std::abs(actual - expected), 100 * std::numeric_limits<Real>::epsilon()) << index;
  }
}

class Fft : public OnEveryDevice {};

TEST_P(Fft, ImpulsesGivePlaneWavesForAllKindsRanksAndMemoryLimits) {
  using enum FftKind;
  for (const std::uint64_t memory_limit : {unlimited, 128 * KiB}) {
    DeviceFixture fixture{GetParam(), {.job_limit = memory_limit}};
    for (const FftKind kind : {forward, backward, real_to_complex, complex_to_real}) {
      for (const auto& sizes : {std::vector<std::int64_t>{127}, {9, 16}, {4, 6, 5}}) {
        expect_plane_waves<float>(fixture.device_context, kind, sizes, 101);
        expect_plane_waves<double>(fixture.device_context, kind, sizes, 101);
      }
    }
    EXPECT_LE(fixture.counters->peak_bytes, memory_limit);
    EXPECT_EQ(fixture.counters->kernel_count > 24, memory_limit != unlimited);
  }
}

TEST_P(Fft, SingleTransformSpansSeveralUploads) {
  DeviceFixture fixture{GetParam()};
  expect_plane_waves<double>(fixture.device_context, FftKind::forward, {1100, 1000}, 2);
}

RUN_ON_EVERY_DEVICE(Fft);

}  // namespace
}  // namespace offramp
