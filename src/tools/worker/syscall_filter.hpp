// Suppresses side effects on the thread that reruns the program's static constructors.
#pragma once

namespace offramp {

/// Prevents this thread and its descendants from modifying files or opening sockets. A file opened
/// for writing is /dev/null, and one opened for update is read-only. This is not a security
/// sandbox. Descriptor 0 must be /dev/null. Returns false if the kernel rejects the filter.
bool filter_thread_syscalls();

/// Discards this thread's stdout and stderr during its lifetime; other threads' output blocks.
class OutputSuppressor {
 public:
  OutputSuppressor();
  OutputSuppressor(const OutputSuppressor&) = delete;
  OutputSuppressor& operator=(const OutputSuppressor&) = delete;
  ~OutputSuppressor();

 private:
  int saved_stdout_;
  int saved_stderr_;
};

}  // namespace offramp
