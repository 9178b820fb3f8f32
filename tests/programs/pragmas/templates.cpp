// Offloads in templates, classes and lambdas. Prints the results.
#include <immintrin.h>
#include <offload.h>

#include <algorithm>
#include <array>
#include <complex>
#include <iostream>
#include <numeric>
#include <vector>

namespace physics {
__attribute__((target(mic))) double gravity = 0;
__attribute__((target(mic))) std::vector<int> history;
}  // namespace physics

template <class Number, int Copies>
Number compute_weighted_sum(const Number* values, std::size_t count, Number weight) {
  Number sum{};
  constexpr int copies = Copies;
#pragma offload target(mic) in(values : length(count))
  for (std::size_t i = 0; i < std::min<std::size_t>(count, 100); ++i) {
    std::array<Number, copies> terms{};
    terms.fill(values[i] * weight);
    sum = std::accumulate(terms.begin(), terms.end(), sum);
  }
  return sum;
}

template <class Pointer>
void negate(Pointer values, int count) {
#pragma offload target(mic) inout(values[0:count])
#pragma omp parallel for
  for (int i = 0; i < count; ++i) values[i] = -values[i];
}

class Field {
 public:
  explicit Field(std::vector<double>& values) : data_{values.data()}, size_(values.size()) {
#pragma offload_transfer target(mic) in(data_ : length(size_) free_if(0))
  }

  double apply_gravity(double& time) {
    const int max_count = 2;
#pragma offload target(mic) nocopy(this->data_)
    {
      for (int i = 0; i < std::min(this->size_, max_count); ++i) data_[i] -= physics::gravity * time;
      last_ = [&] { return data_[1]; }();
      time = halve(time);
    }
    return last_;
  }

 private:
  static double halve(double x) { return x / 2; }

  double* data_;
  int size_;
  double last_ = 0;
};

const int from_input = [] { int value = -1; std::cin >> value; return value; }();

struct Settings {
  static inline int offset = 0;
};

template <class Pointer>
int get_first(Pointer values) {
  Settings settings;
  int first = 0;
#pragma offload target(mic) nocopy(values : free_if(1))
  first = values[0] + settings.offset;
  return first;
}

int main() {
  std::vector<double> values{1, 2, 3};
  const std::complex<float> imaginary_unit[]{{0, 1}};
  std::cout << compute_weighted_sum<double, 2>(values.data(), 3, 0.5) << compute_weighted_sum<std::complex<float>, 1>(imaginary_unit, 1, imaginary_unit[0]);
  negate(values.data(), 2);

  physics::gravity = 10;
  double time = 3;
  Field field{values};
  std::cout << field.apply_gravity(time) << ' ' << time << ' ' << values[1];

  const auto append_to_history = [&](int value) {
    int size = 0;
#pragma offload target(mic) nocopy(physics::history)
    {
      physics::history.push_back(_mm_cvtsi128_si32(_mm_set1_epi32(value)));
      size = physics::history.size() + __builtin_ia32_rdtsc() * 0 * time;
      std::cout << " device " << _Offload_get_device_number();
    }
    return size;
  };
  append_to_history(1);
  const int size = append_to_history(2);
  std::cout << ' ' << size << ' ' << physics::history.size();

  int device_value = 0;
#pragma offload target(mic)
  device_value = from_input;
  Settings::offset = 39;
  std::cout << ' ' << device_value << ' ' << get_first(values.data());
}
