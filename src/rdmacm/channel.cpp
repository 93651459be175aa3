#include "rdmacm/channel.h"

#include <array>
#include <atomic>
#include <thread>

#include "base/time.h"
#include "rdmacm/checks.h"

namespace verbena::rdmacm {

Result<std::shared_ptr<EventChannel>> EventChannel::create() {
  Process* process = TRY(Process::current());
  auto backend = TRY(process->backend->create_channel());
  return std::shared_ptr<EventChannel>{new EventChannel{*process, std::move(backend)}, retire};
}

void EventChannel::retire(EventChannel* channel) {
  static std::array<std::atomic<EventChannel*>, 256> recent;
  static std::atomic<std::size_t> next;
  channel->backend_.reset();
  delete recent[next++ % recent.size()].exchange(channel);
}

Result<rdma_event_channel*> EventChannel::open() {
  const auto channel = TRY(create());
  channel->programs_share_ = channel;
  return channel.get();
}

Result<> EventChannel::close(rdma_event_channel* channel) {
  auto& self = *static_cast<EventChannel*>(TRY(required(channel, "the channel")));
  // A forked child may close its copy of a kernel descriptor. The engine has dealt with its own.
  if (self.process_.is_inherited() && !self.process_.uses_kernel) return {};
  if (!std::exchange(self.programs_share_, nullptr)) {
    return fail(EINVAL, "the channel belongs to a synchronous ID, or was destroyed before");
  }
  return {};
}

Result<std::shared_ptr<EventChannel>> EventChannel::use(rdma_event_channel* channel) {
  auto& self = *static_cast<EventChannel*>(TRY(required(channel, "the channel")));
  if (self.process_.is_inherited()) return fail_inherited("channel");
  auto share = self.weak_from_this().lock();
  if (!share) return fail(EBADF, "the channel has been destroyed");
  return share;
}

Result<std::shared_ptr<EventChannel>> EventChannel::use_to_wait(rdma_event_channel* channel) {
  auto share = use(channel);
  if (!share && share.error().code == EBADF) std::this_thread::sleep_for(1s);
  return share;
}

Failure fail_inherited(const char* object) {
  return fail(EACCES, "this {} belongs to the parent process; after fork, create a new one",
              object);
}

}  // namespace verbena::rdmacm
