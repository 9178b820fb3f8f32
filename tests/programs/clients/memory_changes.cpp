// memory_changes SEED ROUNDS [refuse]: interleaves products with every way to change their
// matrix, and compares each result with its own loop. Its integer data makes that exact.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <thread>
#include <vector>

#ifdef WITH_MPI
#define OMPI_SKIP_MPICXX
#include <mpi.h>
#endif

extern "C" void dgemv_(...);
extern "C" void dgemm_(...);

namespace {

constexpr int order = 1100;  // large enough to be tracked
constexpr std::size_t page_bytes = 4096;
constexpr std::size_t mapping_bytes = 2400 * page_bytes;
constexpr std::size_t matrix_offset = 40;  // so that the first and last pages hold other data too
constexpr int anonymous = MAP_PRIVATE | MAP_ANONYMOUS;

std::mt19937 generator;  // NOLINT(cert-msc32-c, cert-msc51-cpp, bugprone-random-generator-seed)
const char* last_change = "nothing";

void require(bool condition, const char* action) {
  if (condition) return;
  std::printf("after %s: %s (%s)\n", last_change, action, std::strerror(errno));
  std::fflush(stdout);
  std::_Exit(1);
}

int draw(int count) { return static_cast<int>(generator() % count); }

char* map_memory(void* address, int flags, int file = -1) {
  void* start = mmap(address, mapping_bytes, PROT_READ | PROT_WRITE,
                     flags | (address != nullptr ? MAP_FIXED : 0), file, 0);
  require(start != MAP_FAILED, "mmap");
  return static_cast<char*>(start);
}

/// Multiplies a random view of `matrix` by a random routine.
void check_product(const double* matrix) {
  const int leading_dimension = draw(4) == 0 ? order - 3 : order;
  const int row_count = draw(4) == 0 ? order - 50 : leading_dimension;
  const int column_count = draw(4) == 0 ? order - 70 : order;
  matrix += column_count < order ? 30 * leading_dimension : 0;
  const bool is_transposed = draw(2) == 0;
  const int length = is_transposed ? column_count : row_count;
  const int depth = is_transposed ? row_count : column_count;
  std::vector<double> x(depth);
  for (double& value : x) value = 1 + draw(3);
  std::vector<double> actual(length);
  const std::array factors{1.0, 0.0};
  const int one = 1;
  if (draw(2) == 0) {
    dgemv_(is_transposed ? "T" : "N", &row_count, &column_count, &factors[0], matrix,
           &leading_dimension, x.data(), &one, &factors[1], actual.data(), &one);
  } else {
    dgemm_(is_transposed ? "T" : "N", "N", &length, &one, &depth, &factors[0], matrix,
           &leading_dimension, x.data(), &depth, &factors[1], actual.data(), &length);
  }
  std::vector<double> expected(length);
  for (long j = 0; j < column_count; ++j) {
    for (long i = 0; i < row_count; ++i)
      expected[is_transposed ? j : i] +=
          matrix[i + (j * leading_dimension)] * x[is_transposed ? i : j];
  }
  require(actual == expected, "a product is wrong");
}

/// One matrix, and what is needed to change it behind its own address.
struct Fixture {
  char* start = map_memory(nullptr, anonymous);
  double* element = nullptr;  ///< the one to change
  double value = 0;

  double* get_matrix() const { return reinterpret_cast<double*>(start + matrix_offset); }
  char* get_page() const { return start + (get_offset() / page_bytes * page_bytes); }
  off_t get_offset() const { return reinterpret_cast<char*>(element) - start; }

  void fill_matrix() const {
    for (int i = 0; i < order * order; ++i) get_matrix()[i] = 1 + (i % 7);
  }

  /// Enough products for the matrix to be cached and tracked.
  void check_products() const {
    for (int i = 0; i < 4; ++i) check_product(get_matrix());
  }

  /// Replaces the memory with a mapping of a file, writes through `write`, and restores it.
  void with_file(int flags, const std::function<void(int)>& write) const {
    const int file = memfd_create("matrix", 0);
    require(pwrite(file, start, mapping_bytes, 0) > 0, "pwrite");
    map_memory(start, flags, file);
    check_products();
    write(file);
    check_products();
    map_memory(start, anonymous);
    require(pread(file, start, mapping_bytes, 0) > 0, "pread");
    close(file);
  }
};

/// Makes the kernel write into pinned pages, as a device would.
void write_by_io_uring(Fixture& fixture) {
  io_uring_params parameters{};
  const auto ring = static_cast<int>(syscall(SYS_io_uring_setup, 1, &parameters));
  iovec buffer{fixture.get_page(), page_bytes};
  if (ring < 0) return;  // containers refuse it
  require(syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS, &buffer, 1) == 0, "pin");
  const auto map_ring = [&](off_t offset) {
    return static_cast<char*>(
        mmap(nullptr, page_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring, offset));
  };
  char* queue = map_ring(IORING_OFF_SQ_RING);
  auto* request = reinterpret_cast<io_uring_sqe*>(map_ring(IORING_OFF_SQES));
  const int file = memfd_create("value", 0);
  require(write(file, &fixture.value, 8) == 8, "write");
  fixture.fill_matrix();  // so that Offramp would protect it again, now that it is pinned
  fixture.check_products();
  *request = {.opcode = IORING_OP_READ_FIXED, .fd = file};
  request->addr = reinterpret_cast<std::uintptr_t>(fixture.element);
  request->len = 8;
  *reinterpret_cast<unsigned*>(queue + parameters.sq_off.tail) = 1;
  syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, nullptr, 0);
  require(*fixture.element == fixture.value, "io_uring read");
  fixture.check_products();
  syscall(SYS_io_uring_register, ring, IORING_UNREGISTER_BUFFERS, nullptr, 0);
  for (void* address : {static_cast<void*>(queue), static_cast<void*>(request)})
    munmap(address, page_bytes);
  close(ring);
  close(file);
}

/// Exchanges the pages of two matrices, both of which may be tracked.
void swap_mappings(Fixture& fixture) {
  const Fixture other;
  other.fill_matrix();
  other.get_matrix()[fixture.element - fixture.get_matrix()] = fixture.value;
  other.check_products();
  char* spare = map_memory(nullptr, anonymous);
  for (const auto& [from, to] :
       {std::pair{fixture.start, spare}, {other.start, fixture.start}, {spare, other.start}}) {
    require(mremap(from, mapping_bytes, mapping_bytes, MREMAP_MAYMOVE | MREMAP_FIXED, to) == to,
            "mremap");
  }
  other.check_products();
  fixture.check_products();
  munmap(other.start, mapping_bytes);
}

void grow_by_realloc(Fixture& fixture) {
  auto* copy = static_cast<double*>(std::malloc(mapping_bytes));
  for (std::size_t factor = 2; factor <= 3; ++factor) {
    std::copy_n(fixture.get_matrix(), order * order, copy);
    for (int i = 0; i < 3; ++i) check_product(copy);
    copy = static_cast<double*>(std::realloc(copy, factor * mapping_bytes));  // NOLINT
    copy[fixture.element - fixture.get_matrix()] = fixture.value;
    check_product(copy);
  }
  std::free(copy);
}

void write_by_offloaded_call(Fixture& fixture) {
  const int column_count = draw(2) == 0 ? 1 : 100;  // the second result is large enough to be kept
  const int one = 1;
  const std::array factors{1.0, 0.0};
  const std::vector<double> operand(order, 1 + draw(5));
  dgemm_("N", "N", &order, &column_count, &one, &factors[0], operand.data(), &order, operand.data(),
         &one, &factors[1], fixture.get_matrix() + (long{draw(1000)} * order), &order);
}

void write_after_fork(Fixture& fixture) {
  const pid_t child = fork();
  if (child == 0) {
    *fixture.element = -fixture.value;
    check_product(fixture.get_matrix());
    const iovec local{&fixture.value, 8};
    const iovec remote{fixture.element, 8};
    process_vm_writev(getppid(), &local, 1, &remote, 1, 0);  // Yama may refuse it
    _exit(0);
  }
  fixture.get_matrix()[order * 500] += 1;
  int status = 0;
  require(waitpid(child, &status, 0) == child && status == 0, "the child failed");
}

using Change = std::pair<const char*, void (*)(Fixture&)>;

constexpr auto changes = std::to_array<Change>({
    {"a store", [](Fixture& f) { *f.element = f.value; }},
    {"a thread's store", [](Fixture& f) { std::thread{[&] { *f.element = f.value; }}.join(); }},
    {"a store in an edge page",
     [](Fixture& f) { f.get_matrix()[draw(2) * ((order * order) - 1)] = f.value; }},
    {"a rewrite", [](Fixture& f) { f.fill_matrix(); }},
    {"read",
     [](Fixture& f) {
       std::array<int, 2> ends{};
       require(pipe(ends.data()) == 0 && write(ends[1], &f.value, 8) == 8 &&
                   read(ends[0], f.element, 8) == 8,
               "pipe");
       for (const int end : ends) close(end);
     }},
    {"/proc/self/mem",
     [](Fixture& f) {
       const int file = open("/proc/self/mem", O_WRONLY);
       require(pwrite(file, &f.value, 8, reinterpret_cast<off_t>(f.element)) == 8, "pwrite");
       close(file);
     }},
    {"MADV_DONTNEED", [](Fixture& f) { madvise(f.get_page(), page_bytes, MADV_DONTNEED); }},
    {"MADV_DONTNEED of a huge page",
     [](Fixture& f) {
       constexpr std::size_t bytes = 2 << 20;
       madvise(f.start + (-reinterpret_cast<std::uintptr_t>(f.start) % bytes) + bytes, bytes,
               MADV_DONTNEED);
     }},
    {"MADV_FREE",
     [](Fixture& f) {
       madvise(f.get_page(), page_bytes, MADV_FREE);
       madvise(f.get_page(), page_bytes, MADV_PAGEOUT);
       *reinterpret_cast<volatile char*>(f.get_page()) = *f.get_page();  // or it could change later
     }},
    {"a new mapping",
     [](Fixture& f) {
       munmap(f.start, mapping_bytes);
       map_memory(f.start, anonymous);
       f.fill_matrix();
       *f.element = f.value;
     }},
    {"a second mapping",
     [](Fixture& f) {
       f.with_file(MAP_SHARED, [&](int file) {
         char* second = map_memory(nullptr, MAP_SHARED, file);
         std::memcpy(second + f.get_offset(), &f.value, 8);
         munmap(second, mapping_bytes);
       });
     }},
    {"a private file mapping",
     [](Fixture& f) {
       f.with_file(MAP_PRIVATE, [&](int file) {
         require(pwrite(file, &f.value, 8, f.get_offset()) == 8, "pwrite");
       });
     }},
    {"mremap", swap_mappings},
    {"realloc", grow_by_realloc},
    {"fork", write_after_fork},
    {"a pinned write", write_by_io_uring},
    {"an offloaded call", write_by_offloaded_call},
});

void refuse_userfaultfd() {
  std::array<sock_filter, 4> filter{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                                     BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
                                     BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)}};
  const sock_fprog program{filter.size(), filter.data()};
  require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
              prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0,
          "seccomp");
}

/// Prints whether the kernel can track writes. If so, the program must be able to register memory.
void use_own_userfaultfd(Fixture& fixture) {
  last_change = "the program's own userfaultfd";
  const auto faults = static_cast<int>(syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY));
  uffdio_api api{UFFD_API, (1 << 15) | (1 << 13)};
  const bool can_track = ioctl(faults, UFFDIO_API, &api) == 0;
  std::puts(can_track ? "can track" : "cannot track");
  if (!can_track) return;
  const uffdio_range range{reinterpret_cast<std::uintptr_t>(fixture.start), mapping_bytes};
  uffdio_register registration{range, UFFDIO_REGISTER_MODE_WP};
  require(ioctl(faults, UFFDIO_REGISTER, &registration) == 0, "register");
  fixture.get_matrix()[order * 500] += 1;
  uffdio_writeprotect protection{range, UFFDIO_WRITEPROTECT_MODE_WP};
  require(ioctl(faults, UFFDIO_WRITEPROTECT, &protection) == 0, "protect");
  fixture.check_products();
}

}  // namespace

int main(int argc, char** argv) {
  generator.seed(std::stoi(argv[1]));
  if (argc > 3) refuse_userfaultfd();
#ifdef WITH_MPI
  MPI_Init(&argc, &argv);
  const Fixture shared;
  shared.fill_matrix();
  for (int round = 0; round < std::stoi(argv[2]); ++round) {
    shared.check_products();
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == round % 2) shared.get_matrix()[order * (100 + round)] += 1;
    MPI_Bcast(shared.get_matrix(), order * order, MPI_DOUBLE, round % 2, MPI_COMM_WORLD);
  }
  return MPI_Finalize();
#endif
  // Each change gets a matrix at a new address, because tracking ends for one that keeps changing.
  std::vector<Change> sequence;
  for (int round = 0; round < std::stoi(argv[2]); ++round)
    sequence.insert(sequence.end(), changes.begin(), changes.end());
  std::shuffle(sequence.begin(), sequence.end(), generator);
  for (const Change& change : sequence) {
    Fixture fixture;
    fixture.fill_matrix();
    fixture.check_products();
    for (const auto& [name, apply] : {change, changes[draw(changes.size())]}) {
      last_change = name;
      fixture.element = fixture.get_matrix() + (long{order} * (40 + draw(900))) + draw(order - 50);
      fixture.value = 10 + draw(1000);
      apply(fixture);
      fixture.check_products();
    }
    if (&change == &sequence.back()) use_own_userfaultfd(fixture);
    madvise(fixture.start, mapping_bytes, MADV_DONTNEED);
  }
}
