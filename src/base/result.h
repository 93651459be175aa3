#pragma once

#include <fmt/core.h>

#include <cerrno>
#include <expected>
#include <string>
#include <utility>

namespace verbena {

/// Why a call failed: the errno that the kernel's stack would give, and the cause in plain words.
struct Error {
  int code = 0;
  std::string why;
  /// Verbena's own set-up is the cause, so the user is told even without --trace.
  bool ours = false;
};

template <class T = void>
using Result = std::expected<T, Error>;
using Failure = std::unexpected<Error>;

namespace detail {
[[gnu::cold]] Failure fail(int code, bool ours, fmt::string_view why, fmt::format_args args);
}

/// `return fail(EINVAL, "the QP is in {}", state);`
template <class... Args>
Failure fail(int code, fmt::format_string<Args...> why, Args&&... args) {
  return detail::fail(code, false, why, fmt::make_format_args(args...));
}

/// A failure that the same program would not meet on hardware. Say how to fix it.
template <class... Args>
Failure fail_setup(int code, fmt::format_string<Args...> why, Args&&... args) {
  return detail::fail(code, true, why, fmt::make_format_args(args...));
}

/// An outcome that is routine and needs no words, such as EAGAIN.
inline Failure fail(int code) { return Failure{Error{code}}; }

/// The failure of the system call that just set errno: "`what`: its message".
[[gnu::cold]] Failure fail_errno(std::string_view what);

}  // namespace verbena

/// Yields the value of a Result, or returns its error from the enclosing function.
#define TRY(...)                                            \
  __extension__({                                           \
    auto&& tried_ = (__VA_ARGS__);                          \
    if (!tried_) [[unlikely]]                               \
      return ::verbena::Failure{std::move(tried_.error())}; \
    ::verbena::detail::value_of(std::move(tried_));         \
  })

namespace verbena::detail {
template <class T>
T value_of(Result<T>&& result) {
  if constexpr (!std::is_void_v<T>) return std::move(*result);
}
}  // namespace verbena::detail
