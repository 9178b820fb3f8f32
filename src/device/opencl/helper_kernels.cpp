#include "device/opencl/helper_kernels.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "calls/encode.hpp"

namespace offramp::opencl {
namespace {

constexpr const char* helper_source = R"(
#if IS_DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double Real;
typedef double2 Complex;
#else
typedef float Real;
typedef float2 Complex;
#endif

#if IS_COMPLEX
typedef Complex Number;
Number conjugate(Number a) { return (Number)(a.x, -a.y); }
Number get_real_part(Number a) { return (Number)(a.x, 0); }
bool is_zero(Number a) { return a.x == 0 && a.y == 0; }
Number multiply(Number a, Number b) {
  return (Number)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}
// A real factor must not let one part's Inf or NaN into the other.
Number scale(Number factor, Number a) { return factor.y == 0 ? factor.x * a : multiply(factor, a); }
// By Smith's method, which does not square the divisor.
Number divide(Number a, Number b) {
  if (fabs(b.x) < fabs(b.y)) {
    a = (Number)(a.y, -a.x);
    b = (Number)(b.y, -b.x);
  }
  const Real ratio = b.y / b.x;
  return (Number)(a.x + a.y * ratio, a.y - a.x * ratio) / (b.x + b.y * ratio);
}
#else
typedef Real Number;
Number conjugate(Number a) { return a; }
Number get_real_part(Number a) { return a; }
bool is_zero(Number a) { return a == 0; }
Number multiply(Number a, Number b) { return a * b; }
Number scale(Number factor, Number a) { return factor * a; }
Number divide(Number a, Number b) { return a / b; }
#endif

#define ARRAY(name) global char* name##_buffer, long name##_offset
#define POINTER(Type, name) global Type* name = (global Type*)(name##_buffer + name##_offset)
#define DECLARE_ITEM const long item = get_global_id(0); if (item >= count) return

// Writes the full n by n matrix of which `a` holds one triangle.
kernel void expand_triangle(long count, long n, long is_upper, long is_hermitian, ARRAY(a),
                            long ld, ARRAY(full)) {
  DECLARE_ITEM;
  POINTER(Number, a);
  POINTER(Number, full);
  const long i = item % n, j = item / n;
  const bool is_stored = is_upper ? i <= j : i >= j;
  const Number value = is_stored ? a[i + j * ld] : a[j + i * ld];
  full[item] = !is_hermitian ? value : i == j ? get_real_part(value)
             : is_stored ? value : conjugate(value);
}

// c = beta c + sum on one part of c: 'U', 'L' or 'F'. `sum` is dense.
kernel void merge_block(long count, long rows, long part, long is_hermitian, long has_sum,
                        ARRAY(sum), Number beta, ARRAY(c), long ld) {
  DECLARE_ITEM;
  POINTER(Number, sum);
  POINTER(Number, c);
  const long i = item % rows, j = item / rows;
  if ((part == 'U' && i > j) || (part == 'L' && i < j)) return;
  Number value = is_zero(beta) ? (Number)(0) : scale(beta, c[i + j * ld]);
  if (has_sum) value += sum[item];
  c[i + j * ld] = is_hermitian && i == j ? get_real_part(value) : value;
}

// Each work-item replaces one vector x with alpha T x, or solves T y = alpha x by substitution.
// T(i, l) is at i * row_stride + l * column_stride.
kernel void apply_triangle(long count, long n, long is_solve, long is_lower, long is_unit,
                           long is_conjugated, Number alpha, ARRAY(t), long row_stride,
                           long column_stride, ARRAY(x), long x_stride, long vector_stride) {
  DECLARE_ITEM;
  POINTER(Number, t);
  POINTER(Number, x);
  x += item * vector_stride;
  for (long position = 0; position < n; ++position) {
    const long i = is_solve == is_lower ? position : n - 1 - position;
    Number sum = (Number)(0);
    for (long l = is_lower ? 0 : i + 1; l < (is_lower ? i : n); ++l) {
      const Number entry = t[i * row_stride + l * column_stride];
      sum += multiply(is_conjugated ? conjugate(entry) : entry, x[l * x_stride]);
    }
    Number value = is_solve ? scale(alpha, x[i * x_stride]) - sum : x[i * x_stride];
    if (!is_unit) {
      const Number entry = t[i * (row_stride + column_stride)];
      const Number diagonal = is_conjugated ? conjugate(entry) : entry;
      value = is_solve ? divide(value, diagonal) : multiply(diagonal, value);
    }
    x[i * x_stride] = is_solve ? value : scale(alpha, value + sum);
  }
}

// Convert the input and output of a real FFT to and from the complex array that it runs on.
kernel void copy_from_real(long count, ARRAY(real), ARRAY(full)) {
  DECLARE_ITEM;
  POINTER(Real, real);
  POINTER(Complex, full);
  full[item] = (Complex)(real[item], 0);
}

kernel void copy_to_real(long count, ARRAY(real), ARRAY(full)) {
  DECLARE_ITEM;
  POINTER(Real, real);
  POINTER(Complex, full);
  real[item] = full[item].x;
}

kernel void pack_spectrum(long count, long length, ARRAY(spectrum), ARRAY(full)) {
  DECLARE_ITEM;
  POINTER(Complex, spectrum);
  POINTER(Complex, full);
  const long width = length / 2 + 1;
  spectrum[item] = full[item / width * length + item % width];
}

kernel void unpack_spectrum(long count, long planes, long rows, long length, ARRAY(spectrum),
                            ARRAY(full)) {
  DECLARE_ITEM;
  POINTER(Complex, spectrum);
  POINTER(Complex, full);
  const long width = length / 2 + 1, column = item % length, line = item / length;
  if (column < width) {
    full[item] = spectrum[line * width + column];
    return;
  }
  const long row = line % rows, plane = line / rows % planes, batch = line / rows / planes;
  const long mirror = (batch * planes + (planes - plane) % planes) * rows + (rows - row) % rows;
  const Complex value = spectrum[mirror * width + length - column];
  full[item] = (Complex)(value.x, -value.y);
}
)";

cl_program get_helper_program(Processor& processor, Precision precision) try {
  const bool has_correct_rounding =
      (processor.query_property<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) &
       CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT) != 0;
  return processor.get_or_build_program(
      helper_source,
      fmt::format("-DIS_DOUBLE={:d} -DIS_COMPLEX={:d}{}", is_double(precision),
                  is_complex(precision),
                  has_correct_rounding ? " -cl-fp32-correctly-rounded-divide-sqrt" : ""));
} catch (const Error& error) {
  fail(ErrorCode::device_lost, "the driver cannot compile Offramp's helper kernels: {}",
       error.what());
}

}  // namespace

HelperLaunch::HelperLaunch(const BufferAllocator& allocator, Precision precision, const char* name)
    : allocator_{allocator},
      precision_{precision},
      kernel_{create_handle("create a kernel", get_cl().clCreateKernel,
                            get_helper_program(allocator.get_processor(), precision), name)} {}

void HelperLaunch::add_argument(std::int64_t value) { add_bytes(&value, sizeof value); }

void HelperLaunch::add_argument(Scalar scalar) {
  add_bytes(encode_scalar(scalar, precision_).data(), get_element_bytes(precision_));
}

void HelperLaunch::add_argument(Location array) {
  const BufferRef reference = allocator_.resolve_address(array.get_address());
  add_bytes(&reference.memory, sizeof(cl_mem));
  add_bytes(&reference.offset, sizeof reference.offset);
}

void HelperLaunch::add_bytes(const void* value, std::size_t bytes) {
  check_status(get_cl().clSetKernelArg(kernel_.get(), argument_count_++, bytes, value),
               "set a kernel argument");
}

void HelperLaunch::launch_kernel(CommandQueue& queue, std::int64_t count) const {
  // All launches use one work-group size, because PoCL recompiles for each size.
  const auto local_size = std::clamp<std::size_t>(
      query_info<std::size_t>(get_cl().clGetKernelWorkGroupInfo, kernel_.get(),
                              allocator_.get_processor().get_id(), CL_KERNEL_WORK_GROUP_SIZE),
      1, 64);
  const auto global_size = round_up<std::size_t>(count, local_size);
  queue.enqueue("start a kernel", get_cl().clEnqueueNDRangeKernel, kernel_.get(), 1, nullptr,
                &global_size, &local_size);
}

}  // namespace offramp::opencl
