#include "report/verdict.h"

#include <fmt/core.h>

#include "base/printable.h"
#include "report/words.h"

namespace verbena::report {
namespace {

using Kind = Connection::Kind;

/// Silence for this long is a finding, and not just the end of the capture.
constexpr Duration long_silence = 5s;
/// A window sent again this often, with no answer, is not mere loss.
constexpr std::uint32_t many_attempts = 3;
/// A stack sends an MRA for any second copy of a message, so one alone does not show a slow
/// program.
constexpr Duration slow_answer = 100ms;

std::string_view likely_cause(wire::NakCode code) {
  switch (code) {
    case wire::NakCode::invalid_request:
      return "the message may be longer than its receive buffer, the QP may not allow the "
             "operation, or too many reads and atomics were in flight";
    case wire::NakCode::remote_access:
      return "check the rkey, the address range and the region's access rights";
    default: return "it met an error of its own, such as a bad receive buffer";
  }
}

std::string times(std::uint64_t count) {
  return count == 1 ? "once" : count == 2 ? "twice" : grouped(count) + " times";
}

class Judge {
 public:
  Judge(const Connection& connection, Duration now) : connection_(connection), now_(now) {}

  Verdict decide() && {
    verdict_.bytes = client_.traffic.bytes + server_.traffic.bytes;
    verdict_.retries = client_.opening.repeats() + server_.opening.repeats() +
                       client_.dreq.repeats() + server_.dreq.repeats();
    if (connection_.kind == Kind::lookup) {
      judge_lookup();
    } else if (connection_.kind == Kind::flow) {
      verdict_.outcome = Outcome::data_only;
    } else {
      judge_setup();
    }
    for (const Side side : {Side::client, Side::server}) judge_traffic(side);
    judge_alternate_path();
    judge_ending();
    return std::move(verdict_);
  }

 private:
  std::string role(Side side) const { return role_of(connection_, side); }

  template <class... Args>
  void find(Health health, fmt::format_string<Args...> text, Args&&... args) {
    const bool is_the_cause = health == Health::failed && verdict_.health != Health::failed;
    auto& findings = verdict_.findings;
    findings.insert(is_the_cause ? findings.begin() : findings.end(),
                    fmt::format(text, std::forward<Args>(args)...));
    verdict_.health = std::max(verdict_.health, health);
  }

  void judge_lookup() {
    if (!server_.opening) return judge_silence("SIDR_REQ");
    if (client_.opening.repeats() > 0) find_repeated_request("SIDR_REQ");
    if (connection_.rejection)
      return judge_rejection("status",
                             describe(static_cast<wire::SidrStatus>(connection_.rejection->code)));
    verdict_.outcome = Outcome::resolved;
    if (client_.opening) verdict_.setup_time = server_.opening.first - client_.opening.first;
  }

  /// A server that repeats its REP after an RTU is not connected yet.
  bool rtu_was_lost() const {
    return server_.opening.repeats() > 0 && client_.rtu.first < server_.opening.last;
  }

  void judge_setup() {
    if (connection_.kind == Kind::joined) find(Health::good, "the capture does not have its REQ");
    if (server_.opening || server_.rej) judge_delays();
    if (client_.rtu && client_.opening)
      verdict_.setup_time =
          (rtu_was_lost() ? client_.rtu.last : client_.rtu.first) - client_.opening.first;

    const bool server_is_silent = !server_.opening && !server_.mra && !server_.rej;
    if (client_.rej && client_.opening.repeats() > 0 && server_is_silent) {
      judge_silence("REQ");
      return find(Health::failed, "the client gave up after {}",
                  in_words(client_.rej.first - connection_.start));
    }
    if (connection_.rejection)
      return judge_rejection("reason", describe(wire::RejectReason{connection_.rejection->code}));
    if (client_.rtu || client_.traffic.packets > 0 || connection_.kind == Kind::joined ||
        client_.dreq || server_.dreq) {
      verdict_.outcome = Outcome::connected;
      if (!client_.rtu && client_.opening)
        find(Health::troubled, "no RTU was captured, but the connection went on without it");
      return;
    }
    if (server_.opening) return judge_wait(server_.opening, "REP", Side::client);
    judge_silence("REQ");
  }

  void judge_rejection(std::string_view code_name, std::string_view meaning) {
    const Rejection& rejection = *connection_.rejection;
    verdict_.outcome = Outcome::rejected;
    const bool has_no_listener = meaning == describe(wire::RejectReason::invalid_service_id);
    std::string cause = has_no_listener && connection_.service_id != 0
                            ? "nothing listens on " + address_of(connection_, Side::server)
                            : std::string{meaning};
    if (cause.starts_with("the peer")) cause.replace(0, 8, role(rejection.by));
    if (!rejection.private_data.empty())
      cause += fmt::format(", saying \"{}\"", printable(rejection.private_data));
    find(Health::failed, "{} ({} {})", cause, code_name, rejection.code);
  }

  void judge_silence(std::string_view request) {
    if (!server_.mra || now_ - connection_.start < slow_answer)
      return judge_wait(client_.opening, request, Side::server);
    find(Health::troubled,
         "the server got the REQ and asked for more time (MRA), but its program had not accepted "
         "when the capture ended, {} after the request",
         in_words(now_ - connection_.start));
  }

  void judge_wait(const Sightings& sent, std::string_view message, Side awaited) {
    if (connection_.end(awaited).mra || (sent.count == 1 && now_ - sent.first < long_silence))
      return find(Health::good, "the capture ends {} after the {}, before any answer",
                  in_words(now_ - sent.first), message);
    verdict_.outcome = Outcome::unanswered;
    find(Health::failed, "{} never answered the {}, sent {} in {}; {}", role(awaited), message,
         times(sent.count), in_words((sent.count > 1 ? sent.last : now_) - sent.first),
         awaited == Side::server
             ? "check that the host is up, speaks RoCEv2 and lets UDP port 4791 in"
             : "check the route back to it, and that it lets UDP port 4791 in");
  }

  void find_repeated_request(std::string_view request) {
    find(Health::troubled,
         "the {} was lost or went unanswered, and was sent again {}; that cost {}", request,
         times(client_.opening.repeats()), in_words(client_.opening.last - client_.opening.first));
  }

  void judge_delays() {
    const Sightings& req = client_.opening;
    const Sightings& rep = server_.opening;
    const Sightings& answer = rep ? rep : server_.rej;
    if (server_.mra && req && answer.first - req.first >= slow_answer) {
      find(Health::troubled,
           "the server's program took {} to answer, and its stack asked for more time (MRA)",
           in_words(answer.first - req.first));
    } else if (req.repeats() > 0 && req.last <= answer.first) {
      find_repeated_request("REQ");
    }
    const Sightings& confirmation = client_.rtu ? client_.rtu : client_.rej;
    const Duration confirmed = confirmation ? confirmation.first : now_;
    if (client_.mra && confirmed - rep.first >= slow_answer) {
      find(Health::troubled,
           "the client's program was slow to confirm, and its stack asked for more time (MRA)");
    } else if (rep.repeats() > 0 && client_.rtu) {
      const std::string delay = in_words(rep.last - rep.first);
      if (rtu_was_lost()) {
        find(Health::troubled,
             "the RTU was lost, so the server sent its REP again {} and waited {}",
             times(rep.repeats()), delay);
      } else {
        find(Health::troubled,
             "the REP was lost or went unanswered, and was sent again {}; that cost {}",
             times(rep.repeats()), delay);
      }
    }
  }

  void judge_traffic(Side sender) {
    const Traffic& traffic = connection_.end(sender).traffic;
    const std::string from = role(sender);
    const std::string to = role(other(sender));
    if (traffic.fatal_nak) {
      verdict_.outcome = Outcome::broken;
      find(Health::failed, "{}: {} refused a {} from {}; {}", nak_name(*traffic.fatal_nak), to,
           traffic.refused_opcode ? operation_name(*traffic.refused_opcode) : "request", from,
           likely_cause(*traffic.fatal_nak));
    }
    const bool has_ended = client_.dreq || server_.dreq;
    if (traffic.not_ready_naks > 0) {
      const bool never_got_through = traffic.stuck_on_not_ready && has_ended;
      if (never_got_through) verdict_.outcome = Outcome::broken;
      find(never_got_through ? Health::failed : Health::troubled,
           "receiver not ready: {} had no receive posted for a message from {} ({}){}", to, from,
           counted(traffic.not_ready_naks, "RNR NAK"),
           never_got_through ? ", and the message never got through" : "");
    }
    // A flow has one direction only, so it cannot show that answers are missing.
    if (traffic.resent_unanswered >= many_attempts && connection_.kind != Kind::flow) {
      verdict_.outcome = Outcome::broken;
      find(Health::failed, "{} stopped answering: {} sent its packets again {} in vain", to, from,
           times(traffic.resent_unanswered));
    } else if (traffic.resent > 0 && (traffic.not_ready_naks == 0 || traffic.sequence_naks > 0)) {
      find(Health::troubled, "{} sent {} and {}", from,
           counted(traffic.packets - traffic.resent, "packet"),
           counted(traffic.resent, "retransmission"));
    }
    if (traffic.sequence_naks > 0)
      find(Health::troubled, "packets from {} were lost or reordered ({})", from,
           counted(traffic.sequence_naks, "sequence NAK"));
  }

  void judge_alternate_path() {
    const auto status = connection_.alternate_path;
    if (status && status != wire::AprStatus::loaded)
      find(Health::troubled, "{} (APR status {})", describe(*status), raw(*status));
  }

  void judge_ending() {
    if (!client_.dreq && !server_.dreq && !client_.drep && !server_.drep) return;
    if (verdict_.outcome == Outcome::connected) verdict_.outcome = Outcome::disconnected;
    if (!client_.dreq && !server_.dreq) return;

    const bool client_first =
        client_.dreq && (!server_.dreq || client_.dreq.first <= server_.dreq.first);
    const Side closer = client_first ? Side::client : Side::server;
    const Sightings& dreq = connection_.end(closer).dreq;
    const End& peer = connection_.end(other(closer));
    const bool is_answered = peer.drep || peer.dreq;
    if (client_.opening) {
      find(Health::good, "{} disconnected or ended after {}", role(closer),
           in_words(dreq.first - connection_.start));
    } else {
      find(Health::good, "{} disconnected or ended", role(closer));
    }
    if (!is_answered && (dreq.repeats() > 0 || now_ - dreq.first >= long_silence)) {
      find(Health::troubled, "{} never answered the DREQ, sent {}", role(other(closer)),
           times(dreq.count));
    } else if (dreq.repeats() > 0) {
      find(Health::troubled, "the DREQ was sent again {} before {} answered; that cost {}",
           times(dreq.repeats()), role(other(closer)), in_words(dreq.last - dreq.first));
    }
  }

  const Connection& connection_;
  const End& client_ = connection_.client;
  const End& server_ = connection_.server;
  const Duration now_;
  Verdict verdict_;
};

}  // namespace

std::string_view name(Outcome outcome) {
  constexpr std::array<std::string_view, outcome_count> names{
      "disconnected", "connected", "resolved",   "data only",
      "pending",      "rejected",  "unanswered", "broken"};
  return names[raw(outcome)];
}

Verdict judge(const Connection& connection, Duration now) {
  return Judge{connection, now}.decide();
}

}  // namespace verbena::report
