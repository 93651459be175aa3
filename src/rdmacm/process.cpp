#include "rdmacm/process.h"

#include <dlfcn.h>
#include <pthread.h>

#include "base/mutex.h"
#include "rdmacm/kernel/channel.h"

namespace verbena::rdmacm {
namespace {

constinit std::atomic<Process*> this_process = nullptr;
constinit Mutex starting;

void abandon_parents_process() {
  this_process = nullptr;
  std::construct_at(&starting);
}

Result<std::unique_ptr<Process>> start_process() {
  auto process = std::make_unique<Process>();
  TRY(process->devices.refresh());
  if (void* symbol = dlvsym(RTLD_DEFAULT, "verbena_cm_backend", "VERBENA_PRIVATE")) {
    Result<cma::Backend*> engine;
    reinterpret_cast<decltype(&verbena_cm_backend)>(symbol)(engine);
    process->backend = TRY(engine);
  } else {
    dlerror();  // The program did not ask, and must not find our failure there.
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
