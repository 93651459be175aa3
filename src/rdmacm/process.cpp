#include "rdmacm/process.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/mutex.h"
#include "base/settings.h"
#include "fault/calls.h"
#include "rdmacm/kernel/channel.h"

namespace verbena::rdmacm {
namespace {

constinit std::atomic<Process*> this_process = nullptr;
constinit Mutex starting;

void abandon_parents_process() {
  this_process = nullptr;
  std::construct_at(&starting);
}

/// Null unless libibverbs is ours.
template <class Function>
Function* engine_function(const char* name) {
  void* symbol = dlvsym(RTLD_DEFAULT, name, "VERBENA_PRIVATE");
  if (symbol == nullptr)
    dlerror();  // The program did not ask, and must not find our failure there.
  return reinterpret_cast<Function*>(symbol);
}

void follow_engines_faults() {
  if (auto* share = engine_function<decltype(verbena_share_call_gate)>("verbena_share_call_gate"))
    share(call_gate);
}

// The program's very first call may be one that is to fail.
[[gnu::constructor]] void expect_faults() {
  if (setting(Setting::fault)) follow_engines_faults();
}

Result<std::unique_ptr<Process>> start_process() {
  auto process = std::make_unique<Process>();
  TRY(process->devices.refresh());
  if (auto* backend_of = engine_function<decltype(verbena_cm_backend)>("verbena_cm_backend")) {
    follow_engines_faults();
    Result<cma::Backend*> engine;
    backend_of(engine);
    process->backend = TRY(engine);
  } else {
    process->backend = &kernel::backend();
    process->uses_kernel = true;
  }
  return process;
}

}  // namespace

Result<Process*> Process::current() {
  if (Process* process = this_process.load(std::memory_order_acquire)) [[likely]]
    return process;

  static constinit pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, [] { pthread_atfork(nullptr, nullptr, abandon_parents_process); });
  const std::lock_guard lock{starting};
  if (this_process == nullptr) this_process = TRY(start_process()).release();
  return this_process.load();
}

bool Process::is_inherited() const { return this != this_process.load(std::memory_order_relaxed); }

}  // namespace verbena::rdmacm
