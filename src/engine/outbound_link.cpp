#include "engine/outbound_link.h"

#include "base/clock.h"
#include "engine/device.h"
#include "engine/peer.h"
#include "engine/unpack.h"
#include "node/socket.h"

namespace verbena::engine {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;
constexpr std::uint32_t datagram_head_size = wire::max_header_size + sizeof(verbs::Route);
static_assert(datagram_head_size <= node::RingMemory::inline_size);

constexpr std::uint32_t local_segment_size = node::RingMemory::longest_payload;

}  // namespace

void Outlet::announce() {
  const std::uint32_t through = written.load(relaxed);
  if (link.peer_.doorbell.ring(link.socket())) woken_for_.store(through, relaxed);
}

bool Outlet::needs_nudge() {
  const std::uint32_t through = written.load(relaxed);
  if (woken_for_.load(relaxed) == through) return false;
  const bool unread = writer.consumed() != through;
  // A peer that says it is looking gets one more chance.
  if (unread && link.peer_.doorbell.is_attentive() && spared_for_.exchange(through) != through) {
    return false;
  }
  woken_for_.store(through, relaxed);
  return unread;
}

Lane::Lane(OutboundLink& link, unsigned number)
    : Path({.lossless = true,
            .segment_size = local_segment_size,
            .peer = link.peer_.member.handle()}),
      outlet_(link, link.shared().lanes[number]),
      copier_(link.shared().lanes[number]),
      bit_(1U << number) {}

node::RingWriter::Space Lane::reserve(std::size_t head_size, std::size_t payload_size) {
  const std::uint32_t window = outlet_.link.window();
  const auto space = outlet_.writer.reserve(head_size, payload_size, window);
  if (space.head != nullptr) [[likely]]
    return space;
  // Ask again with the bit set, or the reader's ring could wake a thread that sees nothing to do.
  outlet_.link.waiting_.fetch_or(bit_);
  return outlet_.writer.reserve(head_size, payload_size, window);
}

bool Lane::send(const verbs::Route& route, Qpn source, const wire::Headers& headers,
                const verbs::Payload& payload) {
  const wire::Service service = wire::service_of(headers.bth.opcode);
  const bool datagram = service == wire::Service::ud;
  const std::size_t head_size =
      wire::header_size(headers.bth.opcode) + (datagram ? sizeof route : 0);

  const std::lock_guard lock{outlet_.mutex};
  const auto space = reserve(head_size, payload.size());
  if (space.head == nullptr) [[unlikely]] {
    return !wait_for_room(source, !datagram && service != wire::Service::uc);
  }
  const node::Trial trial = copier_.copy(payload, space.payload);
  std::uint8_t* end = wire::encode_headers(headers, space.head);
  if (datagram) std::memcpy(end, &route, sizeof route);
  outlet_.writer.commit(tag_of(source, route), trial);
  outlet_.written.store(outlet_.writer.written(), relaxed);
  return true;
}

bool Lane::wait_for_room(Qpn source, bool reliable) {
  if (!reliable) {
    // A stopped process must not hold up a UD QP's other destinations for long.
    constexpr Duration patience = 200ms;
    const std::uint32_t consumed = outlet_.writer.consumed();
    if (full_since_ == never || consumed != full_at_) {
      full_since_ = now();
      full_at_ = consumed;
    } else if (now() - full_since_ > patience) {
      return false;
    }
  }
  waiting_.push_back(source);
  return true;
}

bool Lane::takes_datagram(Qpn source, std::size_t size) {
  const std::lock_guard lock{outlet_.mutex};
  return reserve(datagram_head_size, size).head != nullptr || !wait_for_room(source, false);
}

bool Lane::resume_waiting(Device& device) {
  constexpr int batch = 16;
  for (int resumed = 0; resumed < batch; ++resumed) {
    std::unique_lock lock{outlet_.mutex};
    if (waiting_.empty()) outlet_.link.waiting_.fetch_and(~bit_);
    if (waiting_.empty() || reserve(0, local_segment_size).head == nullptr) return resumed != 0;
    const Qpn qp = waiting_.front();
    waiting_.pop_front();
    lock.unlock();
    device.resume(qp);
  }
  return true;
}

void Lane::bounce(Qpn requester, Qpn responder) {
  outlet_.link.send(node::MessageKind::bounce, bytes_of(node::Bounce{requester, responder}));
}

void Lane::grant(const transport::Grant& grant) { outlet_.link.grants_.issue(grant); }

void Lane::revoke(Qpn responder) { outlet_.link.grants_.revoke_qp(responder); }

bool Lane::access_directly(const transport::DirectAccess& access) {
  const Peer& peer = outlet_.link.peer_;
  InboundLink* inbound = peer.inbound.load(std::memory_order_acquire);
  const bool done =
      inbound != nullptr && !peer.doorbell.is_attentive() && inbound->grants().transfer(access);
  if (done && access.write) Courtesy::note_direct_write();
  return done;
}

OutboundLink::OutboundLink(Peer& peer, Fd socket, node::SharedMemory memory,
                           const std::atomic<std::uint32_t>& window)
    : peer_(peer),
      socket_(std::move(socket)),
      memory_(std::move(memory)),
      window_(window),
      grants_(shared().grants, socket_.get()),
      messages_(*this, shared().messages) {
  for (unsigned i = 0; i < lanes_.capacity(); ++i) lanes_.emplace_back(*this, i);
}

Result<> OutboundLink::greet(node::Hello hello) {
  Result<> sent = node::send_message(socket(), bytes_of(hello), memory_.descriptor());
  memory_.close_descriptor();
  return sent;
}

Lane& OutboundLink::lane(unsigned number) {
  number %= lanes_.size();
  auto& in_use = shared().lanes_in_use;
  if ((in_use.load(relaxed) >> number & 1) == 0) in_use.fetch_or(1U << number);
  return lanes_[number];
}

bool OutboundLink::write_message(node::MessageKind kind, Bytes message) {
  const auto space = messages_.writer.reserve(0, message.size(), node::RingWriter::smallest_window);
  if (space.head == nullptr) return false;
  std::memcpy(space.payload, message.data(), message.size());
  messages_.writer.commit(raw(kind));
  messages_.written.store(messages_.writer.written(), relaxed);
  return true;
}

void OutboundLink::send(node::MessageKind kind, Bytes message) {
  {
    const std::lock_guard lock{messages_.mutex};
    if (!queued_.empty() || !write_message(kind, message)) {
      queued_.emplace_back(kind, std::vector(message.begin(), message.end()));
      waiting_.fetch_or(messages_bit);
    }
  }
  if (has_queued_messages()) resume_messages();
  messages_.announce();
}

bool OutboundLink::resume_messages() {
  const std::lock_guard lock{messages_.mutex};
  const std::size_t before = queued_.size();
  while (!queued_.empty() && write_message(queued_.front().first, queued_.front().second)) {
    queued_.pop_front();
  }
  if (queued_.empty()) waiting_.fetch_and(~messages_bit);
  return queued_.size() != before;
}

bool OutboundLink::resume_waiting(Device& device) {
  const std::uint32_t waiting = waiting_.load();
  bool resumed = (waiting & messages_bit) != 0 && resume_messages();
  if (resumed) messages_.announce();
  for (unsigned i = 0; i < lanes_.size(); ++i) {
    if ((waiting >> i & 1) != 0) resumed |= lanes_[i].resume_waiting(device);
  }
  return resumed;
}

void OutboundLink::nudge() {
  bool needed = messages_.needs_nudge();
  for (Lane& each : lanes_) needed |= each.needs_nudge();
  if (needed) node::Doorbell::knock(socket());
}

void OutboundLink::abandon() {
  socket_ = {};
  grants_.abandon();
}

}  // namespace verbena::engine
