#include "tools/worker/syscall_filter.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace offramp {
namespace {

// The program has already made these calls, so they report success and do nothing.
constexpr auto faked_syscalls = std::to_array<std::uint32_t>(
    {SYS_creat,     SYS_truncate,  SYS_unlink,    SYS_unlinkat,  SYS_rename,    SYS_renameat,
     SYS_renameat2, SYS_mkdir,     SYS_mkdirat,   SYS_rmdir,     SYS_link,      SYS_linkat,
     SYS_symlink,   SYS_symlinkat, SYS_mknod,     SYS_mknodat,   SYS_chmod,     SYS_fchmod,
     SYS_fchmodat,  SYS_chown,     SYS_lchown,    SYS_fchown,    SYS_fchownat,  SYS_utime,
     SYS_utimes,    SYS_utimensat, SYS_setxattr,  SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr,
     SYS_flock,     SYS_kill,      SYS_ftruncate, SYS_fallocate, SYS_fsync,     SYS_fdatasync});

constexpr auto denied_syscalls = std::to_array<std::uint32_t>(
    {SYS_socket, SYS_openat2, SYS_io_uring_setup, SYS_mq_open, SYS_msgget, SYS_semget, SYS_shmget});

constexpr std::uint32_t fake_success = SECCOMP_RET_ERRNO;  // returns 0, the fd of /dev/null

constinit thread_local bool is_filtered = false;

class SeccompFilter {
 public:
  void add_rule(std::uint32_t syscall_number, std::uint32_t action) {
    load(offsetof(seccomp_data, nr));
    code_.insert(code_.end(),
                 {BPF_JUMP(BPF_JMP | BPF_JEQ, syscall_number, 0, 1), BPF_STMT(BPF_RET, action)});
  }

  /// `test` is BPF_JEQ or BPF_JSET.
  void add_rule_if(std::uint32_t syscall_number, std::uint32_t argument, std::uint16_t test,
                   std::uint32_t value, std::uint32_t action) {
    load(offsetof(seccomp_data, nr));
    code_.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ, syscall_number, 0, 3));
    load(offsetof(seccomp_data, args) + (argument * sizeof(std::uint64_t)));
    code_.insert(code_.end(), {BPF_JUMP(BPF_JMP | test, value, 0, 1), BPF_STMT(BPF_RET, action)});
  }

  bool install() {
    code_.push_back(BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW));
    const sock_fprog program{static_cast<unsigned short>(code_.size()), code_.data()};
    // Without the flag, older kernels slow down every thread that this one starts.
    return ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           (::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW,
                      &program) == 0 ||
            ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
  }

 private:
  void load(std::uint32_t offset) { code_.push_back(BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)); }

  std::vector<sock_filter> code_;
};

int redirect_to_null(std::FILE* stream) {
  ::flockfile(stream);
  std::fflush(stream);
  const int saved_fd = ::fcntl(::fileno(stream), F_DUPFD_CLOEXEC, 0);
  ::dup2(STDIN_FILENO, ::fileno(stream));
  return saved_fd;
}

void restore_stream(std::FILE* stream, int saved_fd) {
  std::fflush(stream);
  ::dup2(saved_fd, ::fileno(stream));
  ::close(saved_fd);
  ::funlockfile(stream);
}

}  // namespace

bool filter_thread_syscalls() {
  SeccompFilter filter;
  for (const std::uint32_t syscall_number : faked_syscalls)
    filter.add_rule(syscall_number, fake_success);
  for (const std::uint32_t syscall_number : denied_syscalls)
    filter.add_rule(syscall_number, SECCOMP_RET_ERRNO | ENOSYS);
  filter.add_rule_if(SYS_open, 1, BPF_JSET, O_WRONLY | O_TRUNC, fake_success);
  filter.add_rule_if(SYS_openat, 2, BPF_JSET, O_WRONLY | O_TRUNC, fake_success);
  // A file that is also opened for reading must not appear empty.
  filter.add_rule_if(SYS_open, 1, BPF_JSET, O_RDWR | O_CREAT, SECCOMP_RET_ERRNO | EROFS);
  filter.add_rule_if(SYS_openat, 2, BPF_JSET, O_RDWR | O_CREAT, SECCOMP_RET_ERRNO | EROFS);
  filter.add_rule_if(SYS_close, 0, BPF_JEQ, STDIN_FILENO, fake_success);
  is_filtered = true;
  return filter.install();
}

OutputSuppressor::OutputSuppressor()
    : saved_stdout_{redirect_to_null(stdout)}, saved_stderr_{redirect_to_null(stderr)} {}

OutputSuppressor::~OutputSuppressor() {
  restore_stream(stderr, saved_stderr_);
  restore_stream(stdout, saved_stdout_);
}

}  // namespace offramp

// std::fstream opens a file for update by default, also where it only reads.
extern "C" [[gnu::visibility("default")]] std::FILE* fopen64(const char* path, const char* mode) {
  const std::string_view mode_flags = mode;
  const bool keeps_contents = !mode_flags.starts_with('w') && mode_flags.contains('+');
  const auto open = reinterpret_cast<decltype(&fopen64)>(::dlsym(RTLD_NEXT, "fopen64"));
  return open(path, offramp::is_filtered && keeps_contents ? "r" : mode);
}

extern "C" [[gnu::visibility("default")]] std::FILE* fopen(const char* path, const char* mode) {
  return fopen64(path, mode);
}
