#include "engine/inbound_link.h"

#include "base/clock.h"
#include "engine/device.h"
#include "engine/local_links.h"
#include "engine/peer.h"
#include "engine/unpack.h"

namespace verbena::engine {
namespace {

constexpr unsigned records_per_poll = 32;

bool expects_answer(const wire::Headers& headers) {
  const wire::Service service = wire::service_of(headers.bth.opcode);
  return service != wire::Service::uc && service != wire::Service::ud &&
         !headers.has(wire::trait::response);
}

}  // namespace

InboundLink::InboundLink(LocalLinks& links, Peer& peer, Fd socket, node::SharedMemory memory)
    : links_(links),
      peer_(peer),
      socket_(std::move(socket)),
      memory_(std::move(memory)),
      messages_(shared().messages),
      grants_(shared().grants) {
  for (node::RingMemory& ring : shared().lanes) lanes_.emplace_back(ring);
}

bool InboundLink::poll_lane(Inlet& lane) {
  const std::unique_lock lock{lane.mutex, std::try_to_lock};
  if (lock) read_packets(lane, records_per_poll);
  return lock.owns_lock();
}

bool InboundLink::poll_messages() {
  const std::unique_lock lock{messages_.mutex, std::try_to_lock};
  if (lock) read_messages(records_per_poll);
  return lock.owns_lock();
}

void InboundLink::read_packets(Inlet& lane, unsigned most) {
  {
    Device::Delivery delivery{links_.device_};
    transport::Packet packet;
    verbs::Route route;
    packet.peer = peer_.member.handle();
    Qpn bounced{};
    for (; most != 0 && lane.reader.has_record(); --most, lane.reader.pop()) {
      if (!unpack_record(lane.reader.peek(), packet, route)) continue;
      const node::Trial trial = lane.reader.trial();
      const Time start = trial == node::Trial::none ? never : now();
      if (delivery.deliver(packet)) [[likely]] {
        if (start != never) lane.judge.note(trial, packet.payload.size(), now() - start);
      } else if (expects_answer(packet.headers) &&
                 std::exchange(bounced, packet.source) != packet.source) {
        links_.bounce(peer_.member, {packet.source, packet.headers.bth.dest_qp});
      }
    }
    if (auto& poller = poller_of(lane);
        poller.load(std::memory_order_relaxed) != delivery.poller()) {
      poller.store(delivery.poller(), std::memory_order_relaxed);
    }
  }
  make_room_known(lane);
}

void InboundLink::read_messages(unsigned most) {
  for (; most != 0 && messages_.reader.has_record(); --most) {
    // On a wire, a DREQ does not overtake the data that was sent before it.
    catch_up_on_packets();
    const auto [tag, head, message] = messages_.reader.peek();
    if (tag == raw(node::MessageKind::management)) {
      links_.on_message_(peer_.member, message);
    } else if (tag == raw(node::MessageKind::bounce) && message.size() == sizeof(node::Bounce)) {
      node::Bounce bounce{};
      std::memcpy(&bounce, message.data(), sizeof bounce);
      links_.device_.on_bounce(peer_.member, bounce.requester, bounce.responder);
    }
    messages_.reader.pop();
  }
  make_room_known(messages_);
}

void InboundLink::catch_up_on_packets() {
  for_each_lane([&](Inlet& lane) {
    if (!lane.reader.has_record()) return;
    const std::lock_guard lock{lane.mutex};
    read_packets(lane, node::RingMemory::slot_count);
  });
}

void InboundLink::make_room_known(Inlet& inlet) {
  if (inlet.reader.writer_was_waiting()) peer_.doorbell.ring(socket());
}

bool InboundLink::has_record() {
  bool found = messages_.reader.has_record();
  for_each_lane([&](Inlet& lane) { found |= lane.reader.has_record(); });
  return found;
}

void InboundLink::drain() {
  const std::lock_guard lock{messages_.mutex};
  catch_up_on_packets();
  read_messages(node::RingMemory::slot_count);
}

void InboundLink::abandon() {
  socket_ = {};
  grants_.abandon();
}

}  // namespace verbena::engine
