#pragma once

#include <map>
#include <vector>

#include "net/udp_socket.h"
#include "node/member.h"

namespace verbena::watcher {

/// RoCEv2's port on one address: the watcher's own socket, and one for each member that uses it.
/// The kernel renumbers them when one closes, so a socket that a member has left is kept for the
/// next.
class SharedPort {
 public:
  static Result<SharedPort> open(const net::LocalAddress& address);

  const net::LocalAddress& address() const { return outlet_.address; }
  const net::Outlet& outlet() const { return outlet_; }
  /// Gets new requests, and whatever is for no member.
  int own_socket() const { return seats_.front().socket.get(); }

  /// The member's socket, to which its first block of QP numbers is now steered.
  Result<int> seat(node::Member member);
  void unseat(node::Member member);
  bool has_seated(node::Member member) const { return place_of(member) < seats_.size(); }
  /// Steers one more block to a member that has a seat.
  Result<> assign(unsigned block, node::Member member);

 private:
  struct Seat {
    Fd socket;
    node::Member member;
  };
  /// Past the end if it has none. Nobody's place is a vacant one.
  std::size_t place_of(node::Member member) const;

  net::Outlet outlet_;
  std::vector<Seat> seats_;
  std::map<unsigned, unsigned> places_;
};

}  // namespace verbena::watcher
