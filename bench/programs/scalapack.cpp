// Times ScaLAPACK calls on the squarest grid of all ranks. Rank 0 writes each one's seconds to
// FILE. Usage: offramp-bench-scalapack FILE pdsyevd|pzheevd|pdgemm N [CALL_COUNT]
#include <dlfcn.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <string>
#include <vector>

namespace {

constexpr int block_size = 64;

void* load_scalapack() {
  for (const char* name : {"libscalapack-openmpi.so.2.2", "libscalapack.so"}) {
    if (void* library = ::dlopen(name, RTLD_NOW | RTLD_GLOBAL)) return library;
  }
  std::fprintf(stderr, "cannot load ScaLAPACK: %s\n", ::dlerror());
  std::exit(1);
}

/// Two hidden string lengths follow the arguments.
template <class... Values>
int call_scalapack(const std::string& name, Values*... arguments) {
  static void* const library = load_scalapack();
  using Function = int(Values * ..., std::size_t, std::size_t);
  return reinterpret_cast<Function*>(::dlsym(library, (name + "_").c_str()))(arguments..., 1, 1);
}

class DistributedProblem {
 public:
  DistributedProblem(std::string routine, int n) : routine_{std::move(routine)}, n_{n} {
    int rank_count = 0;
    call_scalapack("blacs_pinfo", &rank_, &rank_count);
    std::array shape{1, 1};
    for (int rows = 1; rows * rows <= rank_count; ++rows) {
      if (rank_count % rows == 0) shape = {rows, rank_count / rows};
    }
    std::array position{0, 0};
    call_scalapack("blacs_get", &zero_integer, &zero_integer, &context_);
    call_scalapack("blacs_gridinit", &context_, "R", shape.data(), &shape[1]);
    call_scalapack("blacs_gridinfo", &context_, shape.data(), &shape[1], position.data(),
                   &position[1]);
    const auto count_local = [&](int axis) {
      return std::max(1, call_scalapack("numroc", &n_, &block_size, &position[axis], &zero_integer,
                                        &shape[axis]));
    };
    descriptor_ = {1, context_, n, n, block_size, block_size, 0, 0, count_local(0)};
    a_.resize(std::size_t{is_complex_ ? 2U : 1U} * count_local(0) * count_local(1));
    output_.resize(a_.size());
    if (routine_ == "pdgemm") return;
    solve_eigenproblem();  // the query
    lengths_ = {static_cast<int>(work_[0]), static_cast<int>(rwork_[0]), iwork_[0]};
    lengths_[0] += 4 * n * block_size;  // the query omits what p?ormtr needs
    work_.resize((is_complex_ ? 2UL : 1UL) * lengths_[0]);
    rwork_.resize(lengths_[1]);
    iwork_.resize(lengths_[2]);
  }

  bool is_root() const { return rank_ == 0; }

  double measure_call() {
    std::minstd_rand random(rank_ + 1);
    for (double& element : a_) element = (static_cast<double>(random()) * 0x1p-30) - 1;
    call_scalapack("blacs_barrier", &context_, "A");
    const auto start = std::chrono::steady_clock::now();
    routine_ == "pdgemm" ? multiply_matrices() : solve_eigenproblem();
    call_scalapack("blacs_barrier", &context_, "A");
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }

  static constexpr int zero_integer = 0;

 private:
  void multiply_matrices() {
    const double alpha = 1;
    const double beta = 0;
    call_scalapack(routine_, "N", "N", &n_, &n_, &n_, &alpha, a_.data(), &first_index, &first_index,
                   &descriptor_, a_.data(), &first_index, &first_index, &descriptor_, &beta,
                   output_.data(), &first_index, &first_index, &descriptor_);
  }

  void solve_eigenproblem() {
    std::vector<double> values(n_);
    int info = 0;
    const auto call_with_rwork = [&](auto*... rwork) {
      call_scalapack(routine_, "V", "L", &n_, a_.data(), &first_index, &first_index, &descriptor_,
                     values.data(), output_.data(), &first_index, &first_index, &descriptor_,
                     work_.data(), lengths_.data(), rwork..., iwork_.data(), &lengths_[2], &info);
    };
    is_complex_ ? call_with_rwork(rwork_.data(), &lengths_[1]) : call_with_rwork();
    if (info != 0) call_scalapack("blacs_abort", &context_, &first_index);
  }

  static constexpr int first_index = 1;

  std::string routine_;
  bool is_complex_ = routine_ == "pzheevd";
  int n_;
  int rank_ = 0;
  int context_ = 0;
  std::array<int, 9> descriptor_{};
  std::array<int, 3> lengths_{-1, -1, -1};
  std::vector<double> a_;
  std::vector<double> output_;
  std::vector<double> work_{0, 0};
  std::vector<double> rwork_{0};
  std::vector<int> iwork_{0};
};

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape)
int main(int argc, char** argv) {
  if (argc < 4) return 2;
  DistributedProblem problem{argv[2], std::stoi(argv[3])};
  std::FILE* file = problem.is_root() ? std::fopen(argv[1], "w") : nullptr;
  for (int count = argc > 4 ? std::stoi(argv[4]) : 1; count > 0; --count) {
    const double seconds = problem.measure_call();
    if (file != nullptr) std::fprintf(file, "%g\n", seconds);
  }
  call_scalapack("blacs_exit", &DistributedProblem::zero_integer);
  return file != nullptr ? std::fclose(file) : 0;
}
