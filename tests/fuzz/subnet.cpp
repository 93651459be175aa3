// The MADs that the path daemon takes: the SA's answers and reports, and other daemons' queries.

#include <deque>

#include "acm/name_service.h"
#include "fuzz/targets.h"
#include "sa/groups.h"
#include "sim/path_daemon.h"

namespace verbena::fuzz {
namespace {

Gid port_gid(unsigned number) { return wire::make_gid(0xfe80ULL << 48, Guid{number}); }

/// Whether there was a message, which is damaged and perhaps kept for a repeat.
bool take_damaged(Input& input, std::deque<Buffer>& line, Buffer& message) {
  if (line.empty()) return false;
  message = Buffer{line.front()};
  if (input.below(4) != 3) line.pop_front();
  input.damage(message);
  return true;
}

/// It hears its own queries, as a member of their multicast group does.
struct NameHost final : mad::Link, acm::NameService::Owner {
  void transmit(const mad::Address&, const wire::Mad& mad, Duration) override {
    line.emplace_back(mad.begin(), mad.end());
  }
  bool is_local(const wire::AcmAddress& address) const override {
    return to_string(address) == "0";
  }
  void respond(const mad::Address& to, const wire::Mad& answer, Time) override {
    transmit(to, answer, {});
  }
  void on_heard(const mad::Address&, const wire::McMemberRecord&, Time) override {}
  void on_forgotten() override {}

  std::deque<Buffer> line;
};

}  // namespace

void fuzz_sa(Input& input) {
  Time now{1s};
  std::deque<Buffer> line;
  sim::Administrator sa{[&](const Gid&, Buffer mad) { line.push_back(std::move(mad)); }};
  sa.cuts_tables = input.flag();
  for (unsigned number = 1; number <= 5; ++number) sa.plug_in(port_gid(number), sa.new_lid(), now);
  sa.advance(now);

  const Gid self = port_gid(1);
  const sim::PathDaemon::Options options{
      .database = {.capacity = 3, .paths_per_destination = input.one_of({1U, 2U})},
      .prefetches = input.flag()};
  sim::PathDaemon daemon{self, Random{1}, options,
                         [&](Lid, const wire::Mad& mad) { sa.receive(self, mad, false); }};
  sa::Groups groups{daemon.queue()};
  daemon.follow(sa.lid, now);

  int unanswered = 0;
  const auto answered = [&](const auto&, Time) { --unanswered; };
  while (!input.empty()) {
    const unsigned choice = input.below(12);
    const Gid other = port_gid(2 + input.below(5));
    if (choice < 4) ++unanswered;
    Buffer message;
    switch (choice) {
      case 0: daemon.resolve({other, self, 0, {}, default_pkey}, now, answered); break;
      case 1:
        daemon.resolve({{}, self, 0, Lid{other.bytes.back()}, default_pkey}, now, answered);
        break;
      case 2: sa::find_services(daemon.queue(), {}, 0, now, answered); break;
      case 3: sa::find_nodes(daemon.queue(), {}, 0, now, answered); break;
      case 4:
        groups.join({.mgid = other, .join_state = 1}, 0, now, [](const auto&, Time) {});
        break;
      case 5:
        sa.plug_in(other, sa.new_lid(), now);
        sa.advance(now);
        break;
      case 6: daemon.advance(now += input.pause()); break;
      default:
        if (take_damaged(input, line, message)) daemon.receive(sa.lid, message, now);
    }
  }
  daemon.queue().cancel_all(now);
  require(unanswered == 0, "a query did not end exactly once");
}

void fuzz_names(Input& input) {
  Time now{1s};
  NameHost host;
  int unanswered = 0;
  {
    acm::NameService names{host, Random{1}, {{2s, 2}, 2, 3, 1min}, host};
    names.set_group(0, {.mgid = wire::acm_group(default_pkey, 3, 4), .mlid = Lid{0xc000}});
    const auto any_name = [&] { return *wire::AcmAddress::parse(std::to_string(input.below(5))); };
    while (!input.empty()) {
      const unsigned choice = input.below(4);
      if (choice == 0) {
        ++unanswered;
        const wire::AcmAddress source = any_name();
        names.ask(source, any_name(), now, [&](const Result<Gid>&, Time) { --unanswered; });
      } else if (choice == 1) {
        names.advance(now += input.pause());
        names.expire(now);
      } else if (Buffer message; take_damaged(input, host.line, message)) {
        names.receive({.remote_gid = port_gid(choice)}, message, now);
      }
    }
  }
  require(unanswered == 0, "a look-up did not end exactly once");
}

}  // namespace verbena::fuzz
