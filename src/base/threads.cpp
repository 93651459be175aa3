#include "base/threads.h"

#include <csignal>
#include <memory>

namespace verbena {

Result<> start_thread(const char* name, std::function<void()> body) {
  struct Start {
    const char* name;
    std::function<void()> body;
  };
  const auto run = [](void* argument) -> void* {
    // Freed now, since a forked child would not have this thread to do it.
    const Start start = std::move(*std::unique_ptr<Start>{static_cast<Start*>(argument)});
    pthread_setname_np(pthread_self(), start.name);
    start.body();
    return nullptr;
  };
  auto start = std::make_unique<Start>(name, std::move(body));

  sigset_t all;
  sigfillset(&all);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setsigmask_np(&attributes, &all);
  pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
  pthread_t thread;
  errno = pthread_create(&thread, &attributes, run, start.get());
  pthread_attr_destroy(&attributes);
  if (errno != 0) return fail_errno("starting a background thread");
  std::ignore = start.release();
  return {};
}

}  // namespace verbena
