#pragma once

#include <boost/container/static_vector.hpp>
#include <functional>
#include <memory>
#include <vector>

#include "net/udp_socket.h"

namespace verbena::engine {

/// All that the UDP link listens to, behind one descriptor. Safe from any thread.
class UdpSockets {
 public:
  struct Entry {
    enum class Kind { port, group, line, bounces };
    Kind kind;
    int descriptor;
    /// Of a port or a group. It closes once no thread is reading it.
    Fd owned;
    Gid address;
    int device = 0;
    const net::Outlet* outlet = nullptr;
  };
  using Ready = boost::container::static_vector<std::shared_ptr<const Entry>, 8>;

  Result<> open();
  int descriptor() const { return epoll_.get(); }

  Result<> add(Entry entry);
  void for_each(const std::function<void(const Entry&)>& visit);
  void remove_if(const std::function<bool(const Entry&)>& unwanted);
  /// One system call.
  Ready ready();

  void lock() { mutex_.lock(); }
  void unlock() { mutex_.unlock(); }
  /// For a forked child, with the lock held.
  void abandon();

 private:
  Fd epoll_;
  Mutex mutex_;
  std::vector<std::shared_ptr<Entry>> entries_;
};

}  // namespace verbena::engine
