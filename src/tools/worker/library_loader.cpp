#include "tools/worker/library_loader.hpp"

#include <dlfcn.h>
#include <link.h>

#include "base/error.hpp"
#include "tools/worker/syscall_filter.hpp"

namespace offramp {

const void* LibraryLoader::resolve_address(const CodeLocation& code) {
  std::unique_lock lock{mutex_};
  task_ =
      std::packaged_task{[&] { return load(std::string{code.library.view()}, code.file_version); }};
  std::future handle = task_.get_future();
  task_ready_.notify_one();
  lock.unlock();

  const link_map* object = nullptr;
  ::dlinfo(handle.get(), RTLD_DI_LINKMAP, &object);
  return reinterpret_cast<const void*>(object->l_addr + code.offset);
}

void LibraryLoader::run_load_loop() {
  for (std::unique_lock lock{mutex_};;) {
    task_ready_.wait(lock, [&] { return task_.valid(); });
    std::exchange(task_, {})();
  }
}

void* LibraryLoader::load(const std::string& path, std::uint64_t file_version) {
  LoadedLibrary& library = loaded_[path];
  if (library.handle != nullptr && library.file_version == file_version) return library.handle;

  const OutputSuppressor suppressor;
  if (library.handle != nullptr) {
    ::dlclose(library.handle);
    library.handle = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library.handle != nullptr) {
      fail(ErrorCode::unavailable, "{} has changed, and the worker cannot unload the old version",
           path);
    }
  }
  library = {::dlopen(path.empty() ? nullptr : path.c_str(), RTLD_NOW), file_version};
  if (library.handle == nullptr)
    fail(ErrorCode::unavailable, "the worker cannot load {}", ::dlerror());
  return library.handle;
}

}  // namespace offramp
