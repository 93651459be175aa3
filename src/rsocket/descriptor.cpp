#include "rsocket/descriptor.h"

#include <poll.h>

namespace verbena::rsocket {

Status Descriptor::status() {
  const std::lock_guard lock{mutex_};
  if (closed_) return {POLLNVAL, changes_};
  refresh();
  return {events(), changes_};
}

Status Descriptor::arm() {
  const std::lock_guard lock{mutex_};
  if (closed_) return {POLLNVAL, changes_};
  const int signal = request_signal();
  refresh();
  return {events(), changes_, signal};
}

void Descriptor::add_watcher(Watcher& watcher) {
  const std::lock_guard lock{mutex_};
  watchers_.push_back(&watcher);
}

void Descriptor::remove_watcher(Watcher& watcher) {
  const std::lock_guard lock{mutex_};
  std::erase(watchers_, &watcher);
}

void Descriptor::close() {
  const std::lock_guard lock{mutex_};
  closed_ = true;
  changed();
  release();
}

void Descriptor::changed() {
  ++changes_;
  for (Watcher* watcher : watchers_) watcher->wake();
}

}  // namespace verbena::rsocket
