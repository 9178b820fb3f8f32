// opencl_api FILE.cl: OpenCL C kernels and math through the API. Prints each expected error.
#include <offramp/offramp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <numeric>
#include <source_location>

namespace {

const char* kernel_path;
offramp_stream stream;

void expect(bool condition, std::source_location location = std::source_location::current()) {
  if (condition) return;
  std::printf("check failed at line %u: %s\n", location.line(), offramp_error());
  std::exit(EXIT_FAILURE);
}

bool check_error(offramp_status status, offramp_status expected = OFFRAMP_BAD_ARGUMENT) {
  std::puts(offramp_error());
  return status == expected;
}

template <class Array>
offramp_arg make_host_arg(offramp_arg_kind kind, const Array& array) {
  return offramp_host(kind, array.data(), sizeof array);
}

offramp_status run_kernel(const char* name, std::initializer_list<offramp_arg> args) {
  const offramp_kernel* kernel = nullptr;
  offramp_status status = offramp_find_kernel(kernel_path, name, &kernel);
  if (status == OFFRAMP_OK)
    status = offramp_launch(stream, kernel, args.begin(), args.size(), nullptr);
  return status == OFFRAMP_OK ? offramp_finish(stream) : status;
}

offramp_status call_routine(const char* routine, std::initializer_list<offramp_arg> args) {
  const offramp_status status = offramp_call(stream, routine, args.begin(), args.size(), nullptr);
  return status == OFFRAMP_OK ? offramp_finish(stream) : status;
}

void check_host_array_and_buffer_offset_arguments() {
  std::array<float, 5> x{1, 2, 3, 4, 5};
  std::array<float, 5> y{10, 10, 10, 10, 10};
  expect(run_kernel("axpy", {offramp_int(5), offramp_int(2), make_host_arg(OFFRAMP_IN, x),
                             make_host_arg(OFFRAMP_INOUT, y)}) == OFFRAMP_OK);
  expect(y == std::array<float, 5>{12, 14, 16, 18, 20});

  offramp_buffer mapped = 0;
  expect(offramp_map(stream, y.data(), sizeof y, &mapped) == OFFRAMP_OK);
  expect(offramp_upload(stream, y.data(), sizeof y, nullptr) == OFFRAMP_OK);
  offramp_arg unaligned = offramp_whole(mapped);
  unaligned.offset = 3 * sizeof(float);
  expect(run_kernel("axpy", {offramp_int(2), offramp_real(0.5, 0), make_host_arg(OFFRAMP_IN, x),
                             unaligned}) == OFFRAMP_OK);
  expect(run_kernel("axpy", {offramp_int(0), offramp_int(1), make_host_arg(OFFRAMP_IN, x),
                             unaligned}) == OFFRAMP_OK);
  expect(run_kernel("negate", {offramp_int(1), unaligned, unaligned}) == OFFRAMP_OK);
  expect(offramp_download(stream, y.data(), sizeof y, nullptr) == OFFRAMP_OK);
  expect(offramp_finish(stream) == OFFRAMP_OK && y == std::array<float, 5>{12, 14, 16, -18.5, 21});
  void* address = nullptr;
  expect(check_error(offramp_native_pointer(mapped, &address), OFFRAMP_UNSUPPORTED));
  offramp_release(mapped);
}

void check_2d_range_and_work_groups() {
  const std::array<std::int64_t, 2> range{3, 2};
  std::array<std::int64_t, 6> cells{};
  expect(run_kernel("label", {make_host_arg(OFFRAMP_VALUE, range),
                              make_host_arg(OFFRAMP_OUT, cells)}) == OFFRAMP_OK);
  expect(cells == std::array<std::int64_t, 6>{0, 1, 2, 100, 101, 102});

  std::array<int, 16> values{};
  std::iota(values.begin(), values.end(), 0);
  std::array<int, 2> sums{};
  const auto sum_groups = [&](int item_count) {
    return run_kernel("group_sums", {offramp_int(item_count), make_host_arg(OFFRAMP_IN, values),
                                     offramp_int(32), make_host_arg(OFFRAMP_OUT, sums)});
  };
  expect(sum_groups(16) == OFFRAMP_OK && sums == std::array{28, 92});
  expect(check_error(sum_groups(12)));
}

void check_syrk_with_zero_k() {
  const std::array<double, 4> a{NAN, NAN, NAN, NAN};
  std::array<double, 4> c{1, 2, 3, 4};
  const offramp_arg two = offramp_int(2);
  expect(call_routine("dsyrk", {offramp_int('U'), offramp_int('N'), two, two, offramp_int(0),
                                make_host_arg(OFFRAMP_IN, a), two, offramp_int(3),
                                make_host_arg(OFFRAMP_INOUT, c), two}) == OFFRAMP_OK);
  expect(c == std::array<double, 4>{3, 2, 9, 12});
}

void check_invalid_usage() {
  std::array<std::int64_t, 1> cell{};
  offramp_arg float_arg = make_host_arg(OFFRAMP_OUT, cell);
  float_arg.type = OFFRAMP_TYPE('f', 4);
  expect(check_error(run_kernel("label", {offramp_int(1), float_arg})));
  expect(check_error(run_kernel("label", {make_host_arg(OFFRAMP_OUT, cell)})));
  expect(check_error(run_kernel("label", {offramp_int(-1), make_host_arg(OFFRAMP_OUT, cell)})));
  expect(check_error(run_kernel("label", {offramp_real(1, 0), make_host_arg(OFFRAMP_OUT, cell)})));
  expect(check_error(run_kernel("nothing", {})));
  expect(check_error(run_kernel("takes_a_vector", {}), OFFRAMP_UNSUPPORTED));
  const offramp_kernel* kernel = nullptr;
  expect(check_error(offramp_find_kernel("missing.cl", "label", &kernel), OFFRAMP_UNAVAILABLE));
  expect(check_error(offramp_find_kernel("broken.cl", "label", &kernel)));
  offramp_device worker = 0;
  expect(offramp_open("cpu", &worker) == OFFRAMP_OK);
  expect(offramp_find_kernel(kernel_path, "label", &kernel) == OFFRAMP_OK);
  expect(check_error(offramp_prepare(worker, kernel, nullptr), OFFRAMP_UNSUPPORTED));
}

void open_device_after_fork() {
  std::fflush(stdout);
  if (::fork() == 0) {
    offramp_device device = 0;
    check_error(offramp_open("opencl", &device));
    std::fflush(stdout);
    std::_Exit(EXIT_SUCCESS);
  }
  ::wait(nullptr);
}

}  // namespace

int main(int /*argc*/, char** argv) {
  kernel_path = argv[1];
  offramp_device device = 0;
  expect(offramp_open("opencl", &device) == OFFRAMP_OK);
  expect(offramp_create_stream(device, &stream) == OFFRAMP_OK);
  check_invalid_usage();
  check_host_array_and_buffer_offset_arguments();
  check_syrk_with_zero_k();
  check_2d_range_and_work_groups();
  open_device_after_fork();
}
