#include "frontends/intercept/engine/unwinding.hpp"

#include <link.h>
#include <unwind.h>

#include <atomic>
#include <cstddef>
#include <initializer_list>

namespace offramp {
namespace {

// The loader module is in a namespace of its own, which dl_iterate_phdr does not list.
constinit std::atomic<const Elf64_Ehdr*> loader_header = nullptr;

}  // namespace

ucontext_t* find_signal_context(const Elf64_Ehdr& caller_module) noexcept {
  loader_header = &caller_module;
  struct Search {
    _Unwind_Word previous_stack_pointer = 0;
    ucontext_t* context = nullptr;
  } search;
  // The frame before an interrupted one is the signal trampoline's, whose stack holds the context.
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* state) {
        auto& [previous_stack_pointer, context] = *static_cast<Search*>(state);
        int is_interrupted = 0;
        _Unwind_GetIPInfo(frame, &is_interrupted);
        if (is_interrupted != 0) context = reinterpret_cast<ucontext_t*>(previous_stack_pointer);
        previous_stack_pointer = _Unwind_GetCFA(frame);
        return is_interrupted != 0 ? _URC_END_OF_STACK : _URC_NO_REASON;
      },
      &search);
  return search.context;
}

}  // namespace offramp

extern "C" {

using PhdrCallback = int(dl_phdr_info*, std::size_t, void*);

[[gnu::visibility("hidden")]] extern const Elf64_Ehdr __ehdr_start;
int __real_dl_iterate_phdr(PhdrCallback* callback, void* data);

// A libgcc that was built for glibc before 2.35 looks each frame up under the loader's lock. The
// engine's exceptions pass only its own frames, so its headers are visited first. The short size
// turns off libgcc's cache, which relies on that lock.
int __wrap_dl_iterate_phdr(PhdrCallback* callback, void* data) {
  for (const Elf64_Ehdr* header : {&__ehdr_start, offramp::loader_header.load()}) {
    if (header == nullptr) continue;
    const auto base = reinterpret_cast<Elf64_Addr>(header);
    dl_phdr_info module{.dlpi_addr = base,
                        .dlpi_name = "",
                        .dlpi_phdr = reinterpret_cast<const Elf64_Phdr*>(base + header->e_phoff),
                        .dlpi_phnum = header->e_phnum};
    if (const int result = callback(&module, offsetof(dl_phdr_info, dlpi_adds), data))
      return result;
  }
  return __real_dl_iterate_phdr(callback, data);
}
}
