// Gives all of a job's `offramp run` processes on one node the same `ResultTable` file.
#pragma once

#include "base/socket.hpp"

namespace offramp {

/// The first process to bind the job's name creates the file, and sends it to the others.
class ResultFile {
 public:
  /// Blocks until the creator has replied. Only an unusable name or a resource limit, which all
  /// ranks meet alike, leaves it without a file.
  void join_job(std::uint64_t job_id);

  /// For a job with one `offramp run`.
  void create();

  /// Returns -1 if there is no file.
  int get_fd() const { return file_.get_fd(); }

  /// Call `serve_peer` when this descriptor, which may be -1, is readable.
  int get_listener_fd() const { return listener_.get_fd(); }
  void serve_peer() const;

 private:
  FileDescriptor file_;
  Socket listener_;
};

}  // namespace offramp
