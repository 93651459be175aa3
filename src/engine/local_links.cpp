#include "engine/local_links.h"

#include <fcntl.h>
#include <sched.h>

#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "base/trace.h"
#include "engine/device.h"
#include "engine/peer.h"
#include "engine/read_section.h"
#include "node/socket.h"

namespace verbena::engine {
namespace {

/// The caller stays queued, and its socket readable, until some are freed.
void wait_for_descriptors(const Error& error) {
  trace::tell_user(fmt::format("a local process is waiting for a link: {}", error.why));
  std::this_thread::sleep_for(10ms);
}

}  // namespace

LocalLinks::LocalLinks(node::Node& node, Reactor& reactor, Progress& progress, Device& device)
    : node_(node), reactor_(reactor), progress_(progress), device_(device) {}

Result<> LocalLinks::start(MessageHandler on_message, DeathHandler on_death) {
  on_message_ = std::move(on_message);
  on_death_ = std::move(on_death);
  progress_.add(*this);
  return reactor_.watch(node_.listening_descriptor(), [this] { accept_callers(); });
}

template <class Visit>
void LocalLinks::for_each_peer(Visit visit) {
  const ReadSection section{Guarded::links};
  for (std::size_t i = polled_count_.load(std::memory_order_acquire); i-- != 0;) {
    const Peer& peer = *polled_[i].load(std::memory_order_acquire);
    visit(peer.outbound.load(std::memory_order_acquire),
          peer.inbound.load(std::memory_order_acquire));
  }
}

bool LocalLinks::poll_for(verbs::Poller thread) {
  bool worked = false;
  for_each_peer([&](OutboundLink* outbound, InboundLink* inbound) {
    if (inbound != nullptr) worked |= inbound->poll(thread);
    if (outbound != nullptr && outbound->has_waiting()) worked |= outbound->resume_waiting(device_);
  });
  return worked;
}

bool LocalLinks::has_backlog() {
  bool found = false;
  for_each_peer([&](OutboundLink* outbound, InboundLink* inbound) {
    if (inbound != nullptr) found |= inbound->has_record();
    if (outbound != nullptr && outbound->has_waiting()) found |= outbound->resume_waiting(device_);
  });
  return found;
}

void LocalLinks::nudge() {
  for_each_peer([](OutboundLink* outbound, InboundLink*) {
    if (outbound != nullptr) outbound->nudge();
  });
}

void LocalLinks::revoke_key(std::uint32_t rkey) {
  for_each_peer([&](OutboundLink* outbound, InboundLink*) {
    if (outbound != nullptr) outbound->grants().revoke_key(rkey);
  });
}

Result<> LocalLinks::send(node::Member to, Bytes message) {
  TRY(dialled(to))->outbound.load()->send(node::MessageKind::management, message);
  return {};
}

void LocalLinks::bounce(node::Member to, node::Bounce bounce) {
  if (const auto peer = dialled(to)) {
    (*peer)->outbound.load()->send(node::MessageKind::bounce, bytes_of(bounce));
  }
}

Result<std::shared_ptr<Lane>> LocalLinks::lane_to(node::Member member, unsigned lane) {
  std::shared_ptr<Peer> peer = TRY(dialled(member));
  Lane* chosen = &peer->outbound.load()->lane(lane);
  return std::shared_ptr<Lane>{std::move(peer), chosen};
}

Result<std::shared_ptr<Peer>> LocalLinks::dialled(node::Member member) {
  const std::lock_guard lock{mutex_};
  if (const auto known = peers_.find(member.handle()); known != peers_.end()) {
    if (known->second->dead) return fail(ECONNREFUSED, "the peer's process has ended");
    if (known->second->outbound.load() != nullptr) return known->second;
  }
  Fd socket = TRY(node_.dial(member));
  auto memory = TRY(node::SharedMemory::create("verbena-link", sizeof(node::LinkMemory)));
  std::shared_ptr<Peer> peer = TRY(add_peer(member));
  auto link = std::make_unique<OutboundLink>(*peer, std::move(socket), std::move(memory), window_);
  TRY(watch(peer, link->socket()));
  // Last, since the peer takes the closing of a link that has greeted it for our death. Its own
  // death is noticed by the watch.
  if (Result<> sent = link->greet({node_.self().handle()}); !sent && sent.error().code != EPIPE) {
    reactor_.unwatch(link->socket());
    return Failure{std::move(sent.error())};
  }
  peer->outbound = link.release();
  return peer;
}

// With the lock held.
Result<std::shared_ptr<Peer>> LocalLinks::add_peer(node::Member member) {
  if (const auto known = peers_.find(member.handle()); known != peers_.end()) return known->second;
  const std::size_t count = polled_count_.load();
  if (count == polled_.size()) return fail(ENOBUFS, "too many peers");
  auto peer = std::make_shared<Peer>(member, node::Doorbell::on(node_.noticeboard(member.slot())));
  peers_.emplace(member.handle(), peer);
  polled_[count] = peer.get();
  polled_count_ = count + 1;
  constexpr std::uint32_t bulk_for_all_peers = 4 << 20;
  window_ =
      std::clamp<std::uint32_t>(bulk_for_all_peers / (count + 1), node::RingWriter::smallest_window,
                                node::RingMemory::bulk_size);
  return peer;
}

Result<> LocalLinks::watch(const std::shared_ptr<Peer>& peer, int socket) {
  return reactor_.watch(socket, [this, peer, socket] { read_socket(peer, socket); });
}

void LocalLinks::accept_callers() {
  for (;;) {
    std::unique_lock lock{mutex_};
    Result<Fd> caller = node_.accept();
    if (!caller) {
      lock.unlock();
      if (caller.error().code == EAGAIN) return;
      return wait_for_descriptors(caller.error());
    }
    const int socket = caller->get();
    if (reactor_.watch(socket, [this, socket] { greet(socket); })) {
      strangers_.emplace(socket, std::move(*caller));
    }
  }
}

void LocalLinks::greet(int socket) {
  // The greeting carries a descriptor, which the kernel would drop for want of a place.
  if (const auto spare = Fd::from(fcntl(socket, F_DUPFD_CLOEXEC, 0), "taking its memory"); !spare)
    return wait_for_descriptors(spare.error());
  {
    const std::lock_guard lock{mutex_};
    node::Hello hello{};
    auto received =
        node::receive_message(socket, {reinterpret_cast<std::uint8_t*>(&hello), sizeof hello});
    if (!received && received.error().code == EAGAIN) return;
    reactor_.unwatch(socket);
    Fd connection = std::move(strangers_.at(socket));
    strangers_.erase(socket);

    const Result<> joined = [&]() -> Result<> {
      Fd file = TRY(std::move(received)).descriptor;
      auto memory = TRY(node::SharedMemory::adopt(std::move(file), sizeof(node::LinkMemory)));
      memory.close_descriptor();
      const auto peer = TRY(add_peer(node::Member::from_handle(hello.member)));
      if (peer->inbound.load() != nullptr) return fail(EPROTO, "it has a link already");
      peer->inbound = new InboundLink{*this, *peer, std::move(connection), std::move(memory)};
      return watch(peer, socket);
    }();
    if (!joined && joined.error().code != EPIPE) {
      trace::tell_user(fmt::format("cannot link to a local process: {}", joined.error().why));
    }
  }
  progress_.serve();
}

void LocalLinks::read_socket(const std::shared_ptr<Peer>& peer, int socket) {
  std::uint8_t message = 0;
  auto received = node::receive_message(socket, {&message, 1});
  if (!received && received.error().code == EPIPE) {
    bury(peer);
  } else if (InboundLink* inbound = peer->inbound.load();
             received && message == node::GrantIssuer::memory_message && inbound != nullptr) {
    inbound->grants().accept_memory(std::move(received->descriptor));
  }
  progress_.serve();
}

void LocalLinks::bury(const std::shared_ptr<Peer>& peer) {
  // Its last words may be on a link that has not been accepted yet.
  accept_callers();
  std::vector<int> waiting;
  {
    const std::lock_guard lock{mutex_};
    peer->dead = true;
    for (const auto& [socket, owner] : strangers_) waiting.push_back(socket);
  }
  for (const int socket : waiting) greet(socket);

  if (OutboundLink* outbound = peer->outbound.load()) reactor_.unwatch(outbound->socket());
  if (InboundLink* inbound = peer->inbound.load()) {
    reactor_.unwatch(inbound->socket());
    inbound->drain();
  }
  {
    const std::lock_guard lock{mutex_};
    peers_.erase(peer->member.handle());
    // Pollers walk backwards, so one that is under way sees the moved entry twice, not never.
    const std::size_t last = polled_count_.load() - 1;
    *std::find(polled_.begin(), polled_.end(), peer.get()) = polled_[last].load();
    polled_count_ = last;
  }
  wait_for_readers(Guarded::links);
  on_death_(peer->member);
}

void LocalLinks::finish_sending() {
  const Time give_up = now() + 1s;
  for (bool queued = true; queued && now() < give_up; sched_yield()) {
    queued = false;
    for_each_peer([&](OutboundLink* outbound, InboundLink*) {
      if (outbound == nullptr || !outbound->has_queued_messages()) return;
      outbound->resume_waiting(device_);
      outbound->nudge();
      queued = true;
    });
  }
}

void LocalLinks::after_fork(bool in_child) {
  if (in_child) {
    strangers_.clear();
    for_each_peer([](OutboundLink* outbound, InboundLink* inbound) {
      if (outbound != nullptr) outbound->abandon();
      if (inbound != nullptr) inbound->abandon();
    });
  }
  mutex_.unlock();
}

}  // namespace verbena::engine
