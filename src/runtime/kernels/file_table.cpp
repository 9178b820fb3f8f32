#include "runtime/kernels/file_table.hpp"

#include <fcntl.h>

#include <cerrno>
#include <cstdio>
#include <optional>

namespace offramp {
namespace {

std::optional<int> parse_open_mode(std::string_view mode) {
  if (mode.empty() || mode.find_first_not_of("+bxt", 1) != std::string_view::npos) return {};
  const auto has_flag = [&](char flag) { return mode.contains(flag); };
  const int write_flags =
      (has_flag('+') ? O_RDWR : O_WRONLY) | O_CREAT | (has_flag('x') ? O_EXCL : 0);
  if (has_flag('r')) return has_flag('+') ? O_RDWR : O_RDONLY;
  if (has_flag('w')) return write_flags | O_TRUNC;
  if (has_flag('a')) return write_flags | O_APPEND;
  return {};
}

/// Calls `transfer(offset)` until `bytes` are transferred or it returns 0.
template <class Transfer>
std::int64_t transfer_all(std::size_t bytes, const Transfer& transfer) {
  std::size_t offset = 0;
  for (ssize_t transferred = 1; offset < bytes && transferred > 0; offset += transferred) {
    transferred = transfer(offset);
    if (transferred < 0) return -errno;
  }
  return static_cast<std::int64_t>(offset);
}

}  // namespace

std::int64_t FileTable::open(const std::filesystem::path& path, std::string_view mode) {
  const std::optional<int> flags = parse_open_mode(mode);
  if (!flags) return -EINVAL;
  FileDescriptor descriptor{::open(path.c_str(), *flags | O_CLOEXEC, 0666)};
  if (!descriptor) return -errno;
  const std::lock_guard lock{mutex_};
  files_[++last_file_id_] =
      std::make_shared<File>(File{std::move(descriptor), path, *flags != O_RDONLY});
  return last_file_id_;
}

std::int64_t FileTable::close(std::int64_t file) {
  std::unique_lock lock{mutex_};
  const auto entry = files_.extract(file);
  lock.unlock();
  if (entry.empty()) return -EBADF;
  // A network file system reports a full disk only on close, so close a duplicate and check it.
  const int duplicate = ::fcntl(entry.mapped()->descriptor.get_fd(), F_DUPFD_CLOEXEC, 0);
  return duplicate < 0 || ::close(duplicate) == 0 ? 0 : -errno;
}

std::int64_t FileTable::seek(std::int64_t file, std::int64_t offset, std::int64_t whence) {
  const auto entry = find(file);
  if (!entry) return -EBADF;
  const off_t position = ::lseek(entry->descriptor.get_fd(), offset, static_cast<int>(whence));
  return position < 0 ? -errno : position;
}

std::int64_t FileTable::write(std::int64_t file, std::span<const char> bytes) {
  if (file == STDOUT_FILENO || file == STDERR_FILENO) {  // in order with the program's own output
    std::FILE* stream = file == STDOUT_FILENO ? stdout : stderr;
    const bool is_written =
        bytes.empty() || std::fwrite(bytes.data(), bytes.size(), 1, stream) == 1;
    return is_written && std::fflush(stream) == 0 ? std::ssize(bytes) : -errno;
  }
  const auto entry = find(file);
  if (!entry || !entry->is_writable) return -EBADF;
  return transfer_all(bytes.size(), [&](std::size_t offset) {
    return ::write(entry->descriptor.get_fd(), &bytes[offset], bytes.size() - offset);
  });
}

std::int64_t FileTable::read(std::int64_t file, std::span<char> bytes) {
  const auto entry = find(file);
  if (!entry) return -EBADF;
  return transfer_all(bytes.size(), [&](std::size_t offset) {
    return ::read(entry->descriptor.get_fd(), &bytes[offset], bytes.size() - offset);
  });
}

std::string FileTable::get_name(std::int64_t file) {
  const auto entry = find(file);
  return entry ? entry->path : "file " + std::to_string(file);
}

std::shared_ptr<FileTable::File> FileTable::find(std::int64_t file) {
  const std::lock_guard lock{mutex_};
  const auto entry = files_.find(file);
  return entry == files_.end() ? nullptr : entry->second;
}

}  // namespace offramp
