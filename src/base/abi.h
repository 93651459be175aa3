#pragma once

// Adapters from Result to the three error conventions of the C ABI. None is noexcept or catches
// everything: pthread_cancel has to unwind through blocking calls.

#include <atomic>
#include <new>

#include "base/result.h"

namespace verbena {

/// Sets errno and explains the failure of the C function `call`. Returns the error number.
[[gnu::cold]] int report_failure(const char* call, const Error& error);

/// While set, it is asked before each C function runs, and its error becomes that function's. Each
/// shared library has its own.
using CallGate = Result<> (*)(const char* call);
[[gnu::visibility("hidden")]] extern std::atomic<CallGate> call_gate;

/// Asks the gate. Returns 0, or the error number after `report_failure`.
[[gnu::cold]] int refusal_at_gate(const char* call);

/// Returns `on_success(value)`, or `on_failure(error number)` with errno set.
template <class Call, class Success, class OnFailure>
auto adapt(const char* name, Call&& call, Success on_success, OnFailure on_failure) try {
  if (call_gate.load(std::memory_order_relaxed) != nullptr) [[unlikely]] {
    if (const int code = refusal_at_gate(name)) return on_failure(code);
  }
  auto result = call();
  if (!result) [[unlikely]]
    return on_failure(report_failure(name, result.error()));
  if constexpr (std::is_void_v<typename decltype(result)::value_type>) {
    return on_success(0);
  } else {
    return on_success(*result);
  }
} catch (const std::bad_alloc&) {
  return on_failure(report_failure(name, Error{ENOMEM}));
}

/// 0 or the value, or -1 with errno set. Use as `return with_errno(__func__, [&] { ... });`.
template <class Call>
int with_errno(const char* name, Call&& call) {
  return adapt(
      name, call, [](auto value) { return static_cast<int>(value); }, [](int) { return -1; });
}

/// 0, or the error number.
template <class Call>
int with_error_number(const char* name, Call&& call) {
  return adapt(name, call, [](int) { return 0; }, [](int code) { return code; });
}

/// The pointer, or null with errno set.
template <class Call>
auto with_pointer(const char* name, Call&& call) {
  using Pointer = typename std::invoke_result_t<Call>::value_type;
  return adapt(name, call, [](Pointer pointer) { return pointer; }, [](int) { return Pointer{}; });
}

}  // namespace verbena
