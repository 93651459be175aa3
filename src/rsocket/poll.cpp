// rpoll and rselect, over any mix of rsockets and the kernel's descriptors.

#include <rdma/rsocket.h>

#include <algorithm>
#include <boost/container/small_vector.hpp>

#include "base/clock.h"
#include "rsocket/call.h"
#include "rsocket/process.h"

namespace verbena::rsocket {
namespace {

template <class T>
using FewOf = boost::container::small_vector<T, 8>;

class PollCall {
 public:
  explicit PollCall(std::span<pollfd> asked) : asked_(asked) {
    for (const pollfd& entry : asked) {
      const auto& ours = ours_.emplace_back(process().table.find(entry.fd));
      kernel_.push_back(ours ? pollfd{-1, POLLIN, 0} : pollfd{entry.fd, entry.events, 0});
      any_ours_ |= ours != nullptr;
      any_kernel_ |= !ours && entry.fd >= 0;
    }
    kernel_.push_back({-1, 0, 0});
  }

  Result<int> run(Time start, Time deadline) {
    if (!any_ours_) return poll_until(asked_, deadline);
    std::optional<Sleeper> sleeper;
    for (;;) {
      const int ready = TRY(look(&Descriptor::status));
      if (ready > 0 || deadline == start) return ready;
      const Time time = now();
      if (time >= deadline) return 0;
      if (time - start < process().spin) continue;
      if (!sleeper) {
        sleeper.emplace(TRY(process().bells.borrow()));
        for (const auto& ours : ours_) {
          if (ours) sleeper->watch(*ours);
        }
      }
      if (const int late = TRY(look(&Descriptor::arm)); late > 0) return late;
      TRY(sleeper->sleep({kernel_.data(), kernel_.size()}, deadline));
    }
  }

 private:
  /// Fills in every `revents`, and counts those that are set.
  Result<int> look(Status (Descriptor::*ask)()) {
    if (any_kernel_ && ::poll(kernel_.data(), asked_.size(), 0) < 0) return fail_errno("poll");
    int ready = 0;
    for (std::size_t i = 0; i < asked_.size(); ++i) {
      if (ours_[i]) {
        const Status status = (*ours_[i].*ask)();
        asked_[i].revents = status.events & (asked_[i].events | POLLERR | POLLHUP | POLLNVAL);
        kernel_[i].fd = status.signal;
      } else {
        asked_[i].revents = kernel_[i].revents;
      }
      ready += asked_[i].revents != 0;
    }
    return ready;
  }

  std::span<pollfd> asked_;
  FewOf<std::shared_ptr<Descriptor>> ours_;
  /// What the kernel waits on in place of each entry, and one more for the sleeper.
  FewOf<pollfd> kernel_;
  bool any_ours_ = false, any_kernel_ = false;
};

/// One of select's three sets. It may be longer than FD_SETSIZE, which the FD_ macros refuse.
struct SelectSet {
  fd_set* set;
  short asks, answers;

  fd_mask& word(int fd) const { return reinterpret_cast<fd_mask*>(set)[fd / NFDBITS]; }
  static fd_mask bit(int fd) { return static_cast<fd_mask>(1UL << fd % NFDBITS); }
  bool has(int fd) const { return set != nullptr && (word(fd) & bit(fd)) != 0; }
  bool reports(const pollfd& entry) const {
    return (entry.events & asks) != 0 && (entry.revents & answers) != 0;
  }
};

Result<int> select_among(int limit, std::span<const SelectSet> sets, Time deadline) {
  FewOf<pollfd> fds;
  for (int fd = 0; fd < limit; ++fd) {
    short events = 0;
    for (const SelectSet& set : sets) events |= set.has(fd) ? set.asks : 0;
    if (events != 0) fds.push_back({fd, events, 0});
  }
  int count = 0;
  while (count == 0 && TRY(PollCall{{fds.data(), fds.size()}}.run(now(), deadline)) > 0) {
    for (pollfd& entry : fds) {
      if ((entry.revents & POLLNVAL) != 0) return fail(EBADF, "{} is not open", entry.fd);
      const auto reports =
          std::ranges::count_if(sets, [&](auto& set) { return set.reports(entry); });
      count += reports;
      // A hang-up that no set asks about would end every further poll at once.
      if (reports == 0 && entry.revents != 0) entry = {~entry.fd, entry.events, 0};
    }
  }
  for (const pollfd& entry : fds) {
    const int fd = entry.fd < 0 ? ~entry.fd : entry.fd;
    for (const SelectSet& set : sets) {
      if (set.has(fd) && !set.reports(entry)) set.word(fd) &= ~SelectSet::bit(fd);
    }
  }
  return count;
}

}  // namespace

extern "C" int rpoll(pollfd* fds, nfds_t nfds, int timeout) {
  return enter(__func__, [&] {
    const Time start = now();
    return PollCall{{fds, nfds}}.run(start, timeout < 0 ? never : start + timeout * 1ms);
  });
}

extern "C" int rselect(int nfds, fd_set* readfds, fd_set* writefds, fd_set* exceptfds,
                       timeval* timeout) {
  return enter(__func__, [&]() -> Result<int> {
    if (nfds < 0) return fail(EINVAL, "the number of descriptors is {}", nfds);
    const std::array sets{SelectSet{readfds, POLLIN, POLLIN | POLLHUP | POLLERR},
                          SelectSet{writefds, POLLOUT, POLLOUT | POLLERR},
                          SelectSet{exceptfds, POLLPRI, POLLPRI}};
    return select_among(nfds, sets, timeout ? now() + TRY(duration_of(*timeout)) : never);
  });
}

}  // namespace verbena::rsocket
