// Member functions that do not use `this` need no object on the device.
#include <cstdio>

#pragma offload_attribute(target(mic))
class Solver {
 public:
  int solve() const;

 private:
  int add_one(int value) const { return value + 1; }
  int sum_to(int count) const;
  int* data_ = nullptr;
  int count = 4;
};
#pragma offload_attribute(target(none))

int Solver::solve() const {
  int result = 0;
#pragma offload target(mic) default(shared)
  result = sum_to(count) * 10 + this->add_one(_Offload_get_device_number());
  return result;
}

int Solver::sum_to(int count) const { return count == 0 ? 0 : add_one(count - 1) + sum_to(count - 1); }

int main() { std::printf("%d", Solver{}.solve()); }
