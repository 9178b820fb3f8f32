// Packs an offload's small values into one buffer, which is transferred with the launch.
#pragma once

#include <offramp/offramp.hpp>
#include <vector>

namespace offramp::pragmas {

using OutlinedBlock = void (*)(void** variables);

/// Returns this process's device number, or -1 on the host.
int get_current_device_number();

/// All addresses are device addresses or results of `reserve`.
class Frame {
 public:
  /// Reserves zeroed memory that is valid while the block runs.
  std::uintptr_t reserve(std::size_t bytes);

  void bind(std::size_t variable, std::uintptr_t address) {
    variables_.resize(std::max(variables_.size(), variable + 1));
    variables_[variable] = address;
  }

  /// Adds a device-to-device copy after the block.
  void add_device_copy(std::uintptr_t to, std::uintptr_t from, std::size_t bytes) {
    output_copies_.push_back({to, from, bytes});
  }

  /// Reads `host` now, and writes the value to `to` before the block.
  void send(std::uintptr_t to, const void* host, std::size_t bytes);
  void send_pointer(std::uintptr_t to, std::uintptr_t value);

  /// Copies `from` to `host` after the block. A value that was sent from `host` and is unchanged is
  /// not written, because the host may have modified it since.
  void fetch(void* host, std::uintptr_t from, std::size_t bytes);

  /// Allocates the device copy. Nothing may be added afterward.
  void finalize(const MemoryOwner& device, int device_number, bool is_timed);

  /// Resolves `block` on the device, or with null the kernels that every frame needs.
  static void prepare(const Device& device, OutlinedBlock block);

  /// Enqueues the upload and `block`, which may be null.
  Event launch(const Stream& stream, OutlinedBlock block) const;
  void enqueue_download(const Stream& stream);

  /// Writes the fetched values to the host. Requires that the download has completed.
  void write_back();

  /// Before the upload, updates the sent values that `earlier` has written back since `send`.
  void refresh_from(const Frame& earlier);

  /// Frees the device copy.
  void release() { buffer_ = {}; }

  double get_device_seconds() const;

  struct MemoryCopy {
    std::uintptr_t to;
    std::uintptr_t from;
    std::size_t bytes;
  };

  /// Its pointers refer to the device copy.
  struct Tables {
    void** variables;
    const MemoryCopy* copies;
    std::size_t input_count;
    std::size_t output_count;
    double* seconds;  ///< or null
    int device_number;
  };

 private:
  struct Value {
    char* host;
    std::size_t slot;
    std::size_t bytes;
    bool is_written = false;
  };

  std::size_t add_slot(std::size_t bytes);
  std::uintptr_t to_device_address(std::uintptr_t address) const;

  std::vector<char> bytes_;
  std::vector<std::uintptr_t> variables_;
  std::vector<MemoryCopy> input_copies_;
  std::vector<MemoryCopy> output_copies_;
  std::vector<Value> sent_;
  std::vector<Value> fetched_;
  Tables tables_{};
  Buffer<char> buffer_;
  std::uintptr_t start_ = 0;  // device address of `buffer_`
  std::size_t seconds_slot_ = 0;
};

}  // namespace offramp::pragmas
