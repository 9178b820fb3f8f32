// Host services for kernels: results, the heap and files.
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>

#include "fixture.hpp"

namespace offramp {

struct OddSized {
  char bytes[7];
};

OFFRAMP_KERNEL(find_multiples, Threads threads, std::size_t limit, Result<std::uint64_t> of_three,
               Span<int> run_count, Result<OddSized> of_thousand) {
  if (threads.index() == 0) ++run_count[0];
  for (const std::size_t i : threads.range(limit)) {
    if (i % 3 == 0) of_three.push_back(i);
    if (i % 1000 == 0) of_thousand.push_back({"sixths"});
  }
}

OFFRAMP_KERNEL(compute_squares, Span<const std::size_t> count, Result<std::size_t> found) {
  const Span<std::size_t> elements = found.allocate(count[0]);
  for (std::size_t i = 0; i < elements.size(); ++i) elements[i] = i * i;
}

// Detects a block allocated to two threads by its corrupted contents.
OFFRAMP_KERNEL(stress_heap, Threads threads, Heap heap, std::size_t rounds,
               Span<int> corruption_count) {
  for (const std::size_t round : threads.range(rounds)) {
    const std::size_t size = round % 5000 == 0 ? 5000 : 1 + (round % 40);
    const Span<std::size_t> blocks[]{heap.allocate<std::size_t>(size),
                                     heap.allocate<std::size_t>(size)};
    for (std::size_t i = 0; i < 2 * size; ++i) blocks[i % 2][i / 2] = round + i;
    for (std::size_t i = 0; i < 2 * size; ++i) {
      if (blocks[i % 2][i / 2] != round + i) atomic_add(corruption_count[0], 1);
    }
    for (const Span<std::size_t> block : blocks) heap.free(block);
  }
}

OFFRAMP_KERNEL(make_block, Heap heap, std::size_t size, Span<Span<int>> block_output) {
  block_output[0] = heap.allocate<int>(size);
  for (std::size_t i = 0; i < size; ++i) block_output[0][i] = static_cast<int>(i);
}

OFFRAMP_KERNEL(allocate_too_much, Threads threads, Heap heap, std::size_t size) {
  heap.allocate<double>(size)[threads.index()] = 1;
}

OFFRAMP_KERNEL(write_file, Files files, const char* path, const char* mode, Span<const int> data,
               std::size_t chunk_size, Span<std::int64_t> return_values) {
  const int file = files.open(path, mode);
  return_values[0] = file;
  for (std::size_t position = 0; position < data.size(); position += chunk_size)
    return_values[1] = files.write(file, data.subspan(position, chunk_size));
  return_values[2] = files.close(file);
}

OFFRAMP_KERNEL(read_file, Files files, const char* path, std::size_t chunk_size,
               Result<int> found) {
  const int file = files.open(path, "rb");
  const Span<int> elements = found.allocate(files.seek(file, 0, SEEK_END) / sizeof(int));
  files.seek(file, 0);
  for (int* position = elements.data(); files.read(file, position, chunk_size * sizeof(int)) > 0;)
    position += chunk_size;
  files.close(file);
}

OFFRAMP_KERNEL(open_file, Files files, const char* path, Span<int> file) {
  file[0] = files.open(path, "w");
}

OFFRAMP_KERNEL(print_lines, Threads threads, Files files, Span<const int> file,
               const char* format) {
  for (const std::size_t i : threads.range(300))
    files.print(file[0], format, i, 0.5F, "{}", 'x', -1, true);
}

OFFRAMP_KERNEL(leave_open, Files files, const char* path) {
  files.write(files.open(path, "w"), "x", 1);
}

namespace {

class Services : public WithKernels {
 protected:
  Services() {
    std::filesystem::create_directory(directory_);
    std::filesystem::current_path(directory_);
  }
  ~Services() override {
    std::filesystem::current_path(previous_directory_);
    std::filesystem::remove_all(directory_);
  }

 private:
  std::filesystem::path previous_directory_ = std::filesystem::current_path();
  std::filesystem::path directory_ =
      testing::TempDir() + "offramp-files-" + std::to_string(::getpid());
};

TEST_P(Services, AppendedResultsAreCompleteAfterSingleRun) {
  for (const std::size_t limit : {0, 1, 6145, 5'000'000}) {
    std::vector<int> run_count{0};
    const auto [threes, thousands] = stream.launch(find_multiples, limit, result<std::uint64_t>(),
                                                   inout(run_count), result<OddSized>());
    auto found = threes.get();
    EXPECT_TRUE(read_buffer(stream, threes.buffer()) == found);
    std::sort(found.begin(), found.end());
    ASSERT_EQ(found.size(), (limit + 2) / 3);
    for (std::size_t i = 0; i < found.size(); ++i) ASSERT_EQ(found[i], 3 * i);
    EXPECT_EQ(thousands.size(), (limit + 999) / 1000);
    for (const OddSized& odd : thousands.get()) ASSERT_STREQ(odd.bytes, "sixths");
    EXPECT_EQ(run_count[0], 1);
  }
}

TEST_P(Services, KernelAllocatesResult) {
  const std::vector<std::size_t> count{123'456};
  const auto found = stream.launch(compute_squares, in(count), result<std::size_t>()).get();
  ASSERT_EQ(found.size(), count[0]);
  EXPECT_EQ(found.back(), 123'455ULL * 123'455);
}

TEST_P(Services, HeapBlocksAreDisjointAndReusedAfterFree) {
  std::vector<int> corruption_count{0};
  const std::size_t rounds = is_cpu() ? 200'000 : 1'000'000;
  const auto before = test_device.info().held_bytes;
  stream.launch(stress_heap, rounds, inout(corruption_count)).wait();
  EXPECT_EQ(corruption_count[0], 0);
  EXPECT_LT(test_device.info().held_bytes,
            before + (rounds * 200));  // 330 bytes requested per round
}

TEST_P(Services, HeapBlockCanBeAdoptedOnlyOnce) {
  for (const std::size_t size : {8000, 100'000}) {
    std::vector<Span<int>> block_output(1);
    stream.launch(make_block, size, out(block_output)).wait();
    const Span<int> block = block_output[0];
    {
      const auto adopted = stream.adopt(block);
      EXPECT_EQ(adopted.native(), block.data());
      EXPECT_EQ(read_buffer(stream, adopted), make_sequence<int>(size));
      EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "no block", (void)stream.adopt(block));
    }
    stream.launch(make_block, size, out(block_output)).wait();
    EXPECT_TRUE(block_output[0].data() == block.data() ||
                size > 8000);  // a small block returns to the heap
  }
}

TEST_P(Services, OutOfMemoryReportsSizesAndKeepsDeviceUsable) {
  EXPECT_FAILS(OFFRAMP_OUT_OF_MEMORY,
               "kernel 'allocate_too_much' failed: cannot allocate 8.0 TiB: only",
               stream.launch(allocate_too_much, 1ULL << 40).wait());
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "overflows",
               Stream{test_device}.launch(allocate_too_much, SIZE_MAX).wait());
  const std::vector<std::size_t> count{3};
  EXPECT_EQ(Stream{test_device}.launch(compute_squares, in(count), result<std::size_t>()).size(),
            3);
}

TEST_P(Services, FileIoUsesCallerWorkingDirectory) {
  const auto data = make_sequence<int>(150'000);
  std::vector<std::int64_t> return_values(3);
  auto twice = data;
  twice.insert(twice.end(), data.begin(), data.end());
  for (const std::size_t chunk_size : {100, 150'000}) {
    stream.launch(write_file, "data", "w", in(data), chunk_size, out(return_values));
    stream.launch(write_file, std::string{"data"}, "a", in(data), chunk_size, out(return_values));
    EXPECT_TRUE(stream.launch(read_file, "data", chunk_size, result<int>()).get() == twice);
    EXPECT_EQ(std::filesystem::file_size("data"), twice.size() * sizeof(int));
    EXPECT_EQ(return_values[1], chunk_size * sizeof(int));
    EXPECT_EQ(return_values[2], 0);
  }
}

TEST_P(Services, FileErrorsReturnErrnoAndFailedWritesAreReported) {
  const auto data = make_sequence<int>(10);
  const auto run_write_file = [&](const char* path, const char* mode) {
    std::vector<std::int64_t> return_values(3);
    stream.launch(write_file, path, mode, in(data), 10, out(return_values)).wait();
    return return_values;
  };
  EXPECT_EQ(run_write_file("no/such", "w"), (std::vector<std::int64_t>{-ENOENT, -EBADF, -EBADF}));
  EXPECT_EQ(run_write_file("x", "q")[0], -EINVAL);
  EXPECT_EQ(run_write_file("/dev/null", "r")[1], -EBADF);
  EXPECT_EQ(run_write_file("/dev/full", "w")[2], -ENOSPC);
  stream.launch(leave_open, "left").wait();
  EXPECT_EQ(std::filesystem::file_size("left"), 1);
  EXPECT_FAILS(OFFRAMP_SYSTEM, "cannot write /dev/full: No space",
               stream.launch(leave_open, "/dev/full").wait());
}

TEST_P(Services, ConcurrentPrintsDoNotInterleave) {
  const auto file = stream.allocate<int>(1);
  stream.launch(open_file, "lines", file);
  stream.launch(print_lines, file, "{:03} {:.2f} {} {} {} {}\n").wait();
  std::ifstream text{"lines"};
  std::vector<std::string> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(line);
  std::sort(lines.begin(), lines.end());
  ASSERT_EQ(lines.size(), 300);
  EXPECT_EQ(lines[42], "042 0.50 {} x -1 true");
  EXPECT_FAILS(OFFRAMP_BAD_ARGUMENT, "cannot print '{'",
               stream.launch(print_lines, file, "{").wait());
}

RUN_ON_EVERY_DEVICE(Services);

}  // namespace
}  // namespace offramp
