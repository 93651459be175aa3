#pragma once

#include <memory>

#include "rdmacm/process.h"

namespace verbena::rdmacm {

/// An `rdma_event_channel`. Its owner and the calls in progress share it, so the back end's
/// channel closes only after the last of them, as a kernel file does.
class EventChannel : public rdma_event_channel, public std::enable_shared_from_this<EventChannel> {
 public:
  /// A synchronous ID's own channel.
  static Result<std::shared_ptr<EventChannel>> create();
  /// A channel that the program owns until it calls `close`.
  static Result<rdma_event_channel*> open();
  static Result<> close(rdma_event_channel* channel);
  /// Keeps the program's channel open during a call.
  static Result<std::shared_ptr<EventChannel>> use(rdma_event_channel* channel);
  /// Programs such as rping destroy the channel under their event thread, and exit. The kernel is
  /// slow enough for that thread to be back asleep by then; we are not. So a thread that comes
  /// too late sleeps as well, for a second, before it gets EBADF.
  static Result<std::shared_ptr<EventChannel>> use_to_wait(rdma_event_channel* channel);

  EventChannel(Process& process, std::unique_ptr<cma::Channel> backend)
      : rdma_event_channel{backend->fd()}, process_(process), backend_(std::move(backend)) {}

  Process& process() const { return process_; }
  cma::Channel& backend() const { return *backend_; }

 private:
  /// Closes the channel, but keeps its memory a while for the threads that come too late.
  static void retire(EventChannel* channel);

  Process& process_;
  std::unique_ptr<cma::Channel> backend_;
  std::shared_ptr<EventChannel> programs_share_;
};

/// The refusal of an object that came through `fork`, with the kernel's error number.
Failure fail_inherited(const char* object);

}  // namespace verbena::rdmacm
