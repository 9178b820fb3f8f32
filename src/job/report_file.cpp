#include "job/report_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <system_error>

#include "base/error.hpp"
#include "base/text.hpp"
#include "job/page.hpp"

namespace offramp {
namespace {

constexpr int open_flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;

/// A path such as /dev/stdout may refer to the program's own output, which must be preserved.
bool may_alias_program_output(std::string_view path) {
  return path.starts_with("/proc/") ||
         (path.starts_with("/dev/") && !path.starts_with("/dev/shm/"));
}

void write_all(const FileDescriptor& file, std::string_view text, std::string_view action) {
  while (!text.empty())
    text.remove_prefix(check_system_call(::write(file.get_fd(), text.data(), text.size()), action));
}

}  // namespace

bool is_html_path(std::string_view path) {
  const std::string name = normalize_text(path);
  return name.ends_with(".html") || name.ends_with(".htm");
}

ReportFile::ReportFile(const char* kind, std::string path, const MpiRankInfo& rank_info)
    : rank_info_{rank_info}, path_{std::move(path)} {
  rank_info_.has_several_ranks &= !path_.contains("%r");
  if (rank_info_.has_several_ranks && !is_html_path(path_) && !may_alias_program_output(path_)) {
    std::filesystem::path pattern = path_;
    pattern.replace_extension(".%r" + pattern.extension().string());
    if (rank_info.rank == 0)
      log_message(fmt::format("rank 0 writes its {} to '{}', and each other rank %r to '{}'", kind,
                              path_, pattern.string()));
    if (rank_info.rank > 0) path_ = pattern;
  }
  for (std::size_t offset = 0; (offset = path_.find("%r")) != std::string::npos;) {
    path_.replace(offset, 2, std::to_string(std::max(rank_info.rank, 0)));
  }
  action_ = fmt::format("write the {} '{}'", kind, path_);
  if (is_html_path(path_) && kind == std::string_view{"trace"}) {
    fail(ErrorCode::bad_argument, "cannot {}: traces are JSON; use .json", action_);
  }
  std::error_code ignored;
  path_ = std::filesystem::current_path(ignored) / path_;  // the program may chdir
  is_placeholder_ = ::access(path_.c_str(), F_OK) != 0;
  file_ = FileDescriptor{::open(path_.c_str(), open_flags, 0666)};
  if (!file_) {
    fail(ErrorCode::bad_argument, "cannot {}: {}", action_, std::generic_category().message(errno));
  }
}

ReportFile::~ReportFile() {
  if (is_placeholder_) ::unlink(path_.c_str());
}

void ReportFile::require_distinct_from(const ReportFile& other) const {
  std::error_code ignored;
  if (!may_alias_program_output(path_) &&
      std::filesystem::equivalent(path_, other.path_, ignored)) {
    fail(ErrorCode::bad_argument, "cannot {} and {}: they are the same file", other.action_,
         action_);
  }
}

void ReportFile::write(std::string_view text) {
  lock();
  replace(text);
  file_ = {};
}

void ReportFile::write_report(const Json& report) {
  if (!is_html_path(path_)) return write(format_json(report));
  const std::string head = format_page_head(rank_info_.job_id);
  lock();
  is_page_of_this_job(head) ? append(format_page_entry(report))
                            : replace(head + format_page_entry(report));
  file_ = {};
}

// The program may have removed the file, and ranks that share a path must not mix their text.
void ReportFile::lock() {
  is_placeholder_ = false;
  if (may_alias_program_output(path_)) return;
  struct stat locked{};
  struct stat current{};
  do {  // the previous holder may have replaced the file
    file_ = FileDescriptor{check_system_call(::open(path_.c_str(), open_flags, 0666), action_)};
    ::flock(file_.get_fd(), LOCK_EX);
    ::fstat(file_.get_fd(), &locked);
  } while (::stat(path_.c_str(), &current) == 0 && current.st_ino != locked.st_ino);
}

// Some launchers give all jobs the same id, so the page must also be recent.
bool ReportFile::is_page_of_this_job(std::string_view head) const {
  constexpr std::time_t max_start_skew_seconds = 5;
  struct stat status{};
  ::fstat(file_.get_fd(), &status);
  if (!rank_info_.has_several_ranks || status.st_mtime < open_time_ - max_start_skew_seconds)
    return false;
  std::string prefix(head.size(), '\0');
  std::ifstream{path_}.read(prefix.data(), std::ssize(prefix));
  return prefix == head;
}

void ReportFile::replace(std::string_view text) {
  std::error_code ignored;
  if (may_alias_program_output(path_) || !std::filesystem::is_regular_file(path_, ignored))
    return write_all(file_, text, action_);
  if (try_replace_by_rename(text)) return;
  append(text);  // checks for free space, and preserves the old text on failure
  check_system_call(::ftruncate(file_.get_fd(), 0), action_);
  append(text);
}

// Returns false if the file's directory does not permit it.
bool ReportFile::try_replace_by_rename(std::string_view text) const {
  std::error_code error;
  const std::string target = std::filesystem::canonical(path_, error);
  std::string temp_path = target + ".XXXXXX";
  const FileDescriptor temp_file{error ? -1 : ::mkostemp(temp_path.data(), O_CLOEXEC)};
  if (!temp_file) return false;
  struct stat status{};
  ::fstat(file_.get_fd(), &status);
  ::fchmod(temp_file.get_fd(), status.st_mode);
  try {
    write_all(temp_file, text, action_);
    check_system_call(::close(::dup(temp_file.get_fd())),
                      action_);  // NFS reports a full disk only now
  } catch (const Error&) {
    ::unlink(temp_path.c_str());
    throw;
  }
  if (::rename(temp_path.c_str(), target.c_str()) == 0) return true;
  ::unlink(temp_path.c_str());
  return false;
}

void ReportFile::append(std::string_view text) {
  const off_t old_size = ::lseek(file_.get_fd(), 0, SEEK_END);
  try {
    write_all(file_, text, action_);
  } catch (const Error&) {
    std::ignore = ::ftruncate(file_.get_fd(), old_size);
    throw;
  }
}

}  // namespace offramp
