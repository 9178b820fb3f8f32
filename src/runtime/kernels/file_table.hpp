// The files that one device's kernels have open.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>

#include "base/file_descriptor.hpp"

namespace offramp {

/// Methods return -errno on failure. Files 1 and 2 are the program's stdout and stderr.
class FileTable {
 public:
  std::int64_t open(const std::filesystem::path& path, std::string_view mode);
  std::int64_t close(std::int64_t file);
  std::int64_t seek(std::int64_t file, std::int64_t offset, std::int64_t whence);

  /// Writes all of `bytes` or fails. If `bytes` is empty, checks that `file` is writable.
  std::int64_t write(std::int64_t file, std::span<const char> bytes);

  /// Reads fewer than `bytes.size()` only at the end of the file.
  std::int64_t read(std::int64_t file, std::span<char> bytes);

  std::string get_name(std::int64_t file);

 private:
  struct File {
    FileDescriptor descriptor;
    std::string path;
    bool is_writable;
  };

  std::shared_ptr<File> find(std::int64_t file);

  std::mutex mutex_;
  std::map<std::int64_t, std::shared_ptr<File>> files_;
  std::int64_t last_file_id_ = 2;  // never reused, so a stale id is an error
};

}  // namespace offramp
