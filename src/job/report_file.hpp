// Writes the file named by --report or --trace.
#pragma once

#include <ctime>
#include <string>
#include <string_view>

#include "base/file_descriptor.hpp"
#include "base/mpi_rank_info.hpp"
#include "job/report.hpp"

namespace offramp {

/// Whether `path` ends in .html or .htm.
bool is_html_path(std::string_view path);

/// Opened before the program starts, so that an invalid path fails early. Without a `write`, an
/// existing file is unchanged and a new one is removed.
class ReportFile {
 public:
  /// Replaces %r in `path` with the rank. Without %r, a rank above 0 inserts its number before the
  /// extension, unless the file is HTML. Throws `bad_argument`.
  ReportFile(const char* kind, std::string path, const MpiRankInfo& rank_info);
  ReportFile(const ReportFile&) = delete;
  ReportFile& operator=(const ReportFile&) = delete;
  ~ReportFile();

  /// Throws `bad_argument` if writing this file would overwrite `other`.
  void require_distinct_from(const ReportFile& other) const;

  /// If this or `write_report` throws, the file is unchanged.
  void write(std::string_view text);

  /// Writes HTML if the path has that extension, else JSON. Ranks that share an HTML path append.
  void write_report(const Json& report);

 private:
  void lock();
  bool is_page_of_this_job(std::string_view head) const;
  void replace(std::string_view text);
  void append(std::string_view text);
  bool try_replace_by_rename(std::string_view text) const;

  MpiRankInfo rank_info_;
  std::time_t open_time_ = std::time(nullptr);
  std::string action_;
  std::string path_;
  FileDescriptor file_;
  bool is_placeholder_ = false;
};

}  // namespace offramp
