#pragma once

#include <sys/epoll.h>

#include <deque>
#include <optional>
#include <span>
#include <unordered_map>

#include "base/fd.h"
#include "rsocket/descriptor.h"

namespace verbena::rsocket {

/// A repoll set. Waiting costs in proportion to what is ready, not to what is watched: only the
/// rsockets that have been signalled or woken are looked at.
///
/// Its number is a kernel epoll set of three things: a second one that holds the program's
/// ordinary descriptors, the rsockets' signals, and a bell that rings while there are candidates.
class EpollSet final : public Descriptor {
 public:
  static Result<std::shared_ptr<EpollSet>> open();

  EpollSet(Fd everything, Fd files, Fd bell);

  /// `socket` is null if `fd` is not an rsocket.
  Result<> control(int operation, int fd, std::shared_ptr<Descriptor> socket, epoll_event event);
  Result<int> wait(std::span<epoll_event> out, Time deadline);

 private:
  struct Interest final : Watcher {
    Interest(EpollSet& set, std::shared_ptr<Descriptor> socket, epoll_event event);
    Interest(const Interest&) = delete;
    ~Interest();
    void wake() override { set.nominate(*this); }

    EpollSet& set;
    std::shared_ptr<Descriptor> socket;
    epoll_event event;
    std::optional<std::uint64_t> reported_changes;
    /// By EPOLLONESHOT.
    bool disabled = false;
    bool signal_added = false;
    /// Guarded by `candidates_mutex_`.
    bool is_candidate = false;
  };

  bool advance() override { return false; }
  short events() override;
  int request_signal() override { return number(); }
  void release() override;

  void nominate(Interest& interest);
  Interest* next_candidate();
  /// Returns whether an ordinary descriptor is ready.
  bool collect_signals();
  Result<std::uint32_t> examine(Interest& interest, bool consume);
  Result<std::size_t> harvest_sockets(std::span<epoll_event> out, bool consume);
  Result<int> harvest(std::span<epoll_event> out);

  Fd everything_, files_, bell_;
  /// Taken with a socket's lock held, and so never the other way round.
  Mutex candidates_mutex_;
  std::deque<Interest*> candidates_;
  bool ringing_ = false;
  bool files_first_ = false;
  std::unordered_map<int, Interest> interests_;
};

}  // namespace verbena::rsocket
