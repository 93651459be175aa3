// How the packets of QPs pass the tap.

#include "engine/engine.h"
#include "engine/faults.h"
#include "engine/tap.h"

namespace verbena::engine {

/// One QP's way through the tap. It has no grants and no direct access, so every byte is a packet.
class TappedPath final : public transport::Path {
 public:
  TappedPath(Tap& tap, std::shared_ptr<Path> inner, Traits traits)
      : Path(traits), tap_(tap), inner_(std::move(inner)) {}

  bool send(const verbs::Route& route, Qpn source, const wire::Headers& headers,
            const verbs::Payload& payload) override;
  void flush() override { inner_->flush(); }
  void bounce(Qpn requester, Qpn responder) override { inner_->bounce(requester, responder); }
  ibv_wc_status screen_work(Qpn source) override {
    return tap_.engine_.faults().judge_work(source);
  }

 private:
  Tap& tap_;
  std::shared_ptr<Path> inner_;
  /// The packet that the link had no room for. It has been captured and judged.
  std::optional<wire::Bth> refused_;
};

bool TappedPath::send(const verbs::Route& route, Qpn source, const wire::Headers& headers,
                      const verbs::Payload& payload) {
  std::optional<bool> sent;
  const auto deliver = [&] {
    sent = inner_->send(route, source, headers, payload) || sent.value_or(false);
  };
  const auto keep = [&] {
    std::vector<std::uint8_t> bytes(payload.size());
    payload.copy_to(bytes.data());
    return [inner = inner_, route, source, headers, bytes = std::move(bytes)] {
      const bool had_room = inner->send(route, source, headers, verbs::Payload{bytes});
      inner->flush();
      return had_room;
    };
  };
  if (!tap_.is_on() || std::exchange(refused_, std::nullopt) == headers.bth) {
    deliver();
  } else {
    tap_.pass({{fault::kind_of(headers.bth.opcode), fault::Direction::out},
               node::Member::from_handle(traits().peer),
               {route.global, headers, payload},
               source},
              deliver, keep);
  }
  if (sent == false) refused_ = headers.bth;
  return sent.value_or(true);
}

std::shared_ptr<transport::Path> Tap::around(std::shared_ptr<transport::Path> path) {
  if (path == nullptr) return path;
  transport::Path::Traits traits = path->traits();
  const auto peer = node::Member::from_handle(traits.peer);
  if (!is_on() && notice_of(peer).mode == node::TapNotice::Mode::off) return path;
  if (may_lose(peer)) traits.lossless = false;
  traits.screens_work = true;
  if (uses_path_mtu(peer)) traits.segment_size = 0;
  return std::make_shared<TappedPath>(*this, std::move(path), traits);
}

void Tap::receive(const transport::Packet& packet, const wire::GlobalRoute& route,
                  const Deliver& deliver) {
  const auto keep = [&] {
    return [this, copy = packet, bytes = std::vector(packet.payload.begin(), packet.payload.end()),
            came = packet.route != nullptr ? *packet.route : verbs::Route{}]() mutable {
      copy.payload = bytes;
      if (copy.route != nullptr) copy.route = &came;
      Device::Delivery{engine_.device()}.deliver_untapped(copy);
      return true;
    };
  };
  const verbs::Payload payload{packet.payload};
  pass({{fault::kind_of(packet.headers.bth.opcode), fault::Direction::in},
        node::Member::from_handle(packet.peer),
        {route, packet.headers, payload},
        packet.source},
       deliver, keep);
}

}  // namespace verbena::engine
