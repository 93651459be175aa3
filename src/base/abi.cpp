#include "base/abi.h"

#include "base/trace.h"

namespace verbena {

int report_failure(const char* call, const Error& error) {
  if (error.ours) {
    trace::tell_user(fmt::format("{}: {}", call, error.why));
  } else if (!error.why.empty()) {
    VERBENA_TRACE(trace::Topic::call, "{}: {}", call, error.why);
  }
  errno = error.code;
  return error.code;
}

}  // namespace verbena
