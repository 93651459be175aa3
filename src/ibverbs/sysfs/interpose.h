#pragma once

#include <dlfcn.h>

#include <atomic>

/// Defines the libc function `name`, under a C++ name that does not clash with libc's headers.
/// In the body, `next(...)` calls the definition that this one hides.
#define VERBENA_INTERPOSE(Return, name, parameters, ...)                                   \
  Return interposed_##name parameters __asm__(#name);                                      \
  Return interposed_##name parameters {                                                    \
    static constinit std::atomic<void*> found{nullptr};                                    \
    if (found.load(std::memory_order_relaxed) == nullptr) found = dlsym(RTLD_NEXT, #name); \
    const auto next = reinterpret_cast<decltype(&interposed_##name)>(found.load());        \
    __VA_ARGS__                                                                            \
  }

/// The same for a function that has a twin for large files, identical on a 64-bit system.
#define VERBENA_INTERPOSE_64(Return, name, parameters, ...) \
  VERBENA_INTERPOSE(Return, name, parameters, __VA_ARGS__)  \
  VERBENA_INTERPOSE(Return, name##64, parameters, __VA_ARGS__)
