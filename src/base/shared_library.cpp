#include "base/shared_library.hpp"

#include <dlfcn.h>

#include "base/error.hpp"

namespace offramp {

SharedLibrary::SharedLibrary(const std::vector<std::string>& names, int extra_flags) {
  std::string first_error;
  for (const std::string& name : names) {
    name_ = name;
    handle_ = ::dlopen(name.c_str(), RTLD_LAZY | RTLD_LOCAL | extra_flags);
    if (handle_ != nullptr) return;
    if (first_error.empty()) first_error = ::dlerror();
  }
  throw Error{ErrorCode::unavailable, first_error};
}

void* SharedLibrary::find_symbol(const std::string& symbol) const {
  return ::dlsym(handle_, symbol.c_str());
}

void* SharedLibrary::get_address(const std::string& symbol) const {
  void* address = find_symbol(symbol);
  if (address == nullptr) fail(ErrorCode::unavailable, "{} has no symbol {}", name_, symbol);
  return address;
}

std::string find_containing_file(const void* address) {
  Dl_info info{};
  return ::dladdr(address, &info) != 0 ? info.dli_fname : "";
}

}  // namespace offramp
