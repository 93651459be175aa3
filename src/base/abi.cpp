#include "base/abi.h"

#include "base/trace.h"

namespace verbena {

std::atomic<CallGate> call_gate{nullptr};

int refusal_at_gate(const char* call) {
  const CallGate gate = call_gate.load(std::memory_order_acquire);
  const Result<> admitted = gate != nullptr ? gate(call) : Result<>{};
  return admitted ? 0 : report_failure(call, admitted.error());
}

int report_failure(const char* call, const Error& error) try {
  if (error.ours) {
    trace::tell_user(fmt::format("{}: {}", call, error.why));
  } else if (!error.why.empty()) {
    VERBENA_TRACE(trace::Topic::call, "{}: {}", call, error.why);
  } else if (error.code == ENOMEM) {
    VERBENA_TRACE(trace::Topic::call, "{}: out of memory", call);
  }
  return errno = error.code;
} catch (const std::bad_alloc&) {
  return errno = error.code;
}

}  // namespace verbena
