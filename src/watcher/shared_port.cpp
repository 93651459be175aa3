#include "watcher/shared_port.h"

#include <algorithm>

#include "net/steering.h"
#include "net/syscalls.h"

namespace verbena::watcher {

Result<SharedPort> SharedPort::open(const net::LocalAddress& address) {
  TRY(net::check_port_is_free(address));
  SharedPort port;
  port.seats_.push_back({TRY(net::open_shared_port(address))});
  TRY(net::steer(port.own_socket(), {}));
  port.outlet_ = TRY(net::Outlet::open(address));
  return port;
}

std::size_t SharedPort::place_of(node::Member member) const {
  return std::ranges::find(seats_.begin() + 1, seats_.end(), member, &Seat::member) -
         seats_.begin();
}

Result<int> SharedPort::seat(node::Member member) {
  const std::size_t place = place_of(has_seated(member) ? member : node::Member{});
  if (place == seats_.size()) seats_.push_back({TRY(net::open_shared_port(address()))});
  Seat& seat = seats_[place];
  if (std::exchange(seat.member, member) != member) {
    while (net::receive_from(seat.socket.get(), {}) >= 0) continue;
  }
  TRY(assign(member.slot(), member));
  return seat.socket.get();
}

void SharedPort::unseat(node::Member member) {
  if (!member || !has_seated(member)) return;
  const std::size_t place = place_of(member);
  seats_[place].member = {};
  std::erase_if(places_, [&](const auto& entry) { return entry.second == place; });
  // If this fails, packets for the member that has gone are lost, and the next change repairs it.
  std::ignore = net::steer(own_socket(), places_);
}

Result<> SharedPort::assign(unsigned block, node::Member member) {
  const unsigned place = place_of(member);
  if (std::exchange(places_[block], place) == place) return {};
  return net::steer(own_socket(), places_);
}

}  // namespace verbena::watcher
