// Turning the tap on, and what it does with any packet.

#include "engine/tap.h"

#include "base/trace.h"
#include "engine/engine.h"
#include "engine/faults.h"
#include "engine/nameplate.h"

namespace verbena::engine {
namespace {

using TapMode = node::TapNotice::Mode;

template <class T>
T read_posted(T& posted) {
  return std::atomic_ref{posted}.load();
}

template <class T>
void post(T& place, T value) {
  std::atomic_ref{place}.store(value);
}

std::string story_of(const fault::Fate& fate) {
  if (fate.causes.empty()) return {};
  const char* what = fate.dropped       ? "dropped"
                     : fate.rejection   ? "rejected"
                     : fate.delay != 0s ? "delayed"
                     : fate.reordered   ? "reordered"
                                        : "duplicated";
  return fmt::format("{} by the fault {}", what, fate.causes);
}

std::string subject_of(const capture::Packet& packet) {
  const wire::Bth& bth = packet.headers.bth;
  if (bth.dest_qp != management_qpn || packet.payload.size() != wire::mad_size)
    return fmt::format("packet {:#x} for QP {:#x}", bth.psn.value(), raw(bth.dest_qp));
  wire::Mad mad;
  packet.payload.copy_to(mad.data());
  return std::string{wire::name(wire::CmAttribute{wire::header_of(mad).attribute})};
}

}  // namespace

Tap::Tap(Engine& engine)
    : engine_(engine), notice_(engine.node().noticeboard(engine.node().self().slot()).tap) {}

Result<> Tap::start() {
  if (const auto path = setting(Setting::pcap)) {
    const auto limit = setting(capture::snap_length_setting);
    capture_ = TRY(capture::File::open(std::string{*path}, capture::File::Earlier::kept,
                                       limit ? TRY(capture::parse_snap_length(*limit)) : SIZE_MAX));
    post(notice_.capture, capture_->identity());
  }
  return capture_ || setting(Setting::fault) ? turn_on(TapMode::from_start) : Result<>{};
}

Result<> Tap::follow_faults(std::string_view specs) {
  if (!is_on()) TRY(turn_on(TapMode::late));
  const bool was_lossless = read_posted(notice_.faults) == 0;
  post<std::uint64_t>(notice_.faults, std::hash<std::string_view>{}(specs) | 1);
  if (was_lossless) engine_.device().for_each_qp(&transport::Endpoint::renew_path);

  return {};
}

Result<> Tap::turn_on(TapMode mode) {
  delay_line_ = TRY(DelayLine::create(engine_.reactor()));
  post(notice_.mode, mode);
  on_ = true;
  engine_.device().attach_tap(*this);
  return {};
}

node::TapNotice Tap::notice_of(node::Member member) const {
  node::TapNotice& posted = engine_.node().noticeboard(member.slot()).tap;
  return {read_posted(posted.capture), read_posted(posted.faults), read_posted(posted.mode)};
}

bool Tap::may_lose(node::Member peer) const {
  return read_posted(notice_.faults) != 0 || notice_of(peer).faults != 0;
}

// A tap that came late must not change the size of packets, since one end of a connection may have
// been made before it and the other after.
bool Tap::uses_path_mtu(node::Member peer) const {
  return read_posted(notice_.mode) == TapMode::from_start ||
         notice_of(peer).mode == TapMode::from_start;
}

std::optional<wire::RejectReason> Tap::pass(Passage passage, const Deliver& deliver,
                                            const Keep& keep) {
  const fault::Direction direction = passage.traffic.direction;
  const bool inward = direction == fault::Direction::in;
  const node::TapNotice sender = inward ? notice_of(passage.peer) : node::TapNotice{};
  passage.traffic.judged_by_sender =
      sender.faults != 0 && sender.faults == read_posted(notice_.faults);
  const fault::Fate fate = engine_.faults().judge(passage.traffic);
  const std::string story = story_of(fate);
  if (capture_ && sender.capture != capture_->identity()) record(passage, story);
  if (!story.empty()) {
    VERBENA_TRACE(trace::Topic::fault, "{} {}: {}", inward ? "incoming" : "outgoing",
                  subject_of(passage.packet), story);
    warn_of_loss(passage);
  }
  if (fate.dropped || fate.rejection) return fate.rejection;

  for (int copies = fate.duplicated ? 2 : 1; copies != 0; --copies) {
    if (fate.delay != 0s) {
      delay_line_->hold(fate.delay, keep());
    } else if (!fate.reordered || !delay_line_->hold_until_overtaken(direction, keep())) {
      deliver();
      delay_line_->on_overtaken(direction);
    }
  }
  return std::nullopt;
}

void Tap::record(const Passage& passage, const std::string& comment) {
  capture::Packet packet = passage.packet;
  // Within an InfiniBand subnet a packet may have only LIDs, and the capture needs addresses.
  const bool inward = passage.traffic.direction == fault::Direction::in;
  const auto fill_in = [&](Gid& gid, bool ours) {
    const node::Node& node = engine_.node();
    const Nameplate* plate = Nameplate::of(node, ours ? node.self() : passage.peer);
    if (gid.is_zero() && plate != nullptr) gid = plate->gid;
  };
  fill_in(packet.route.source, !inward);
  fill_in(packet.route.destination, inward);
  capture_->add(packet, comment);
}

// A peer whose QP was connected before the first fault runs no timer. A bounce makes it look again.
void Tap::warn_of_loss(const Passage& passage) {
  if (!passage.peer || passage.source == Qpn{}) return;
  const Qpn target = passage.packet.headers.bth.dest_qp;
  engine_.local_links().bounce(passage.peer, passage.traffic.direction == fault::Direction::in
                                                 ? node::Bounce{passage.source, target}
                                                 : node::Bounce{target, passage.source});
}

}  // namespace verbena::engine
