#pragma once

#include <string_view>

#include "base/result.h"
#include "base/threads.h"

namespace verbena::rdmacm {

/// Refuses a null argument, which is called `name` in the manual.
template <class T>
Result<T*> required(T* argument, const char* name) {
  if (argument == nullptr) [[unlikely]]
    return fail(EINVAL, "{} is null", name);
  return argument;
}

/// The outcome of a verb that returns an error number, or on some providers -1 with errno set.
inline Result<> verb_status(int status, std::string_view what) {
  if (status == 0) [[likely]]
    return {};
  if (status > 0) errno = status;
  return fail_errno(what);
}

/// The outcome of a verb that returns null with errno set.
template <class T>
Result<T*> verb_object(T* object, std::string_view what) {
  if (object != nullptr) [[likely]]
    return object;
  if (errno == 0) errno = ENOMEM;  // Not every provider sets it.
  return fail_errno(what);
}

}  // namespace verbena::rdmacm
