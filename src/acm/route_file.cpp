#include "acm/route_file.h"

#include <map>
#include <set>

#include "wire/rates.h"

namespace verbena::acm {
namespace {

constexpr unsigned highest_unicast_lid = 0xbfff;

struct Heading {
  Guid guid{};
  unsigned lid = 0, lmc = 0;
};

bool is_heading(Words words) {
  return same_word(words[0], "Channel") || same_word(words[0], "Switch") ||
         same_word(words[0], "Router");
}

Result<Heading> parse_heading(Words words) {
  words = words.subspan(same_word(words[0], "Channel") ? 1 : 0);
  if (words.size() < 5 || !same_word(words[2], "base") || !same_word(words[3], "LID")) {
    return fail(EINVAL, "a heading reads `KIND GUID, base LID N, ...`");
  }
  Heading heading{Guid{TRY(parse_number(words[1], 1, UINT64_MAX, 16))}};
  heading.lid = TRY(parse_number(words[4], 1, highest_unicast_lid));
  if (words.size() >= 7 && same_word(words[5], "LMC"))
    heading.lmc = TRY(parse_number(words[6], 0, 7));
  return heading;
}

Result<wire::PathRecord> parse_route(Words words, wire::PathRecord path) {
  if (words.size() != 4) return fail(EINVAL, "a path reads `DLID : SL : MTU : RATE`");
  path.dlid = static_cast<Lid>(TRY(parse_number(words[0], 1, highest_unicast_lid)));
  path.sl = TRY(parse_number(words[1], 0, 15));
  // They may carry their selector in the top two bits.
  path.mtu = TRY(parse_number(words[2], 1, 255)) & 0x3f;
  path.rate = TRY(parse_number(words[3], 1, 255)) & 0x3f;
  if (path.mtu < wire::mtu_code(256) || path.mtu > wire::mtu_code(4096))
    return fail(EINVAL, "'{}' is not an MTU code, from 1 (256 bytes) to 5 (4096)", words[2]);
  if (path.rate >= wire::rate_gigabits.size() || wire::rate_gigabits[path.rate] == 0) {
    return fail(EINVAL, "'{}' is not a rate code, from 2 to {}", words[3],
                wire::rate_gigabits.size() - 1);
  }
  if (path.dlid == path.slid) path.packet_lifetime = 0;
  return path;
}

using Owners = std::map<Lid, Guid>;

/// Passes `take` the paths under each heading that is `wanted`, filled in from `from`.
Result<Owners> read_parts(const std::string& file, const wire::PathRecord& from,
                          const Complain& complain, const auto& wanted, const auto& take) {
  Owners owners;
  std::set<Lid> reached;
  bool is_wanted = false;
  const auto take_line = [&](Words words, std::size_t) -> Result<void> {
    if (is_heading(words)) {
      is_wanted = false;
      const Heading heading = TRY(parse_heading(words));
      for (unsigned i = 0; i < 1U << heading.lmc; ++i) owners[Lid(heading.lid + i)] = heading.guid;
      is_wanted = wanted(heading);
    } else if (is_wanted && !same_word(words.back(), "UNREACHABLE")) {
      const wire::PathRecord path = TRY(parse_route(words, from));
      reached.insert(path.dlid);
      take(path);
    }
    return {};
  };
  TRY(read_lines(file, complain, take_line, " \t,:"));
  if (owners.empty())
    return fail(EINVAL, "{} has no heading, so it is not OpenSM's full dump", file);
  for (const Lid lid : reached) {
    if (!owners.contains(lid))
      complain(fmt::format("{}: no heading names the port with LID {}", file, raw(lid)));
  }
  return owners;
}

}  // namespace

void check_routes(const std::string& file, const Complain& complain) {
  const auto read =
      read_parts(file, {}, complain, [](const Heading&) { return true; }, [](const auto&) {});
  if (!read) complain(read.error().why);
}

Result<std::vector<sa::Paths>> read_routes(const std::string& file, const wire::PathRecord& from,
                                           const Complain& complain) {
  std::vector<wire::PathRecord> records;
  bool found = false;
  const auto is_ours = [&](const Heading& heading) {
    const bool ours = heading.guid == wire::guid_of(from.sgid) && heading.lid == raw(from.slid);
    found |= ours;
    return ours;
  };
  const auto keep = [&](const wire::PathRecord& path) { records.push_back(path); };
  const Owners owners = TRY(read_parts(file, from, complain, is_ours, keep));
  if (!found) {
    return fail(ESTALE, "{} has no paths from port {:#018x} with base LID {}", file,
                raw(wire::guid_of(from.sgid)), raw(from.slid));
  }

  std::vector<sa::Paths> routes;
  std::ranges::sort(records, {}, &wire::PathRecord::dlid);
  for (wire::PathRecord& path : records) {
    const auto owner = owners.find(path.dlid);
    if (owner == owners.end()) continue;
    path.dgid = wire::make_gid(wire::prefix_of(from.sgid), owner->second);
    if (routes.empty() || routes.back().front().dgid != path.dgid) routes.emplace_back();
    if (routes.back().size() < sa::max_paths) routes.back().push_back(path);
  }
  return routes;
}

}  // namespace verbena::acm
