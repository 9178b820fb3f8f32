// A mutex in shared memory that the kernel releases when its owner dies.
#pragma once

#include <pthread.h>

#include <cerrno>

namespace offramp {

/// The data that it guards must be valid wherever an owner can die.
class RobustMutex {
 public:
  /// Call once, before any other use.
  void initialize() {
    pthread_mutexattr_t attributes;
    ::pthread_mutexattr_init(&attributes);
    ::pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    ::pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    ::pthread_mutex_init(&mutex_, &attributes);
    ::pthread_mutexattr_destroy(&attributes);
  }

  void lock() { recover(::pthread_mutex_lock(&mutex_)); }
  bool try_lock() { return recover(::pthread_mutex_trylock(&mutex_)); }
  void unlock() { ::pthread_mutex_unlock(&mutex_); }

 private:
  /// Returns true if `status` means that this thread owns the mutex.
  bool recover(int status) {
    if (status == EOWNERDEAD) ::pthread_mutex_consistent(&mutex_);
    return status == 0 || status == EOWNERDEAD;
  }

  pthread_mutex_t mutex_;
};

}  // namespace offramp
