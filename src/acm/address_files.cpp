#include "acm/address_files.h"

namespace verbena::acm {
namespace {

Result<wire::AcmAddress> parse_address(std::string_view word) {
  const auto address = wire::AcmAddress::parse(word);
  if (!address) return fail(EINVAL, "a name has at most 63 bytes, and this has {}", word.size());
  if (address->is_ip()) return *address;
  const bool resembles_ip =
      word.contains(':') ||
      (word.contains('.') && word.find_first_not_of("0123456789./") == std::string_view::npos);
  if (resembles_ip) return fail(EINVAL, "'{}' is not an IP address", word);
  if (std::ranges::any_of(word, [](unsigned char c) { return c <= ' ' || c > '~' || c == '"'; })) {
    return fail(EINVAL, "the name '{}' has a quote or a character that is not ASCII", word);
  }
  return *address;
}

}  // namespace

Result<std::vector<Assignment>> read_assignments(const std::string& file, bool allow_ip,
                                                 const Complain& complain) {
  std::vector<Assignment> assignments;
  TRY(read_lines(file, complain, [&](Words words, std::size_t line) -> Result<void> {
    if (words.size() != 4) return fail(EINVAL, "write `NAME DEVICE PORT PKEY`");
    const wire::AcmAddress address = TRY(parse_address(words[0]));
    if (address.is_ip() && !allow_ip) {
      return fail(EINVAL, "an IP address here needs the option `support_ips_in_addr_cfg 1`");
    }
    const unsigned port = TRY(parse_number(words[2], 1, 254));
    const auto pkey =
        same_word(words[3], "default") ? 0 : TRY(parse_number(words[3], 1, 0xffff, 16));
    assignments.push_back({{address, std::string{words[0]}},
                           std::string{words[1]},
                           port,
                           static_cast<Pkey>(pkey),
                           line});
    return {};
  }));
  return assignments;
}

Result<Hosts> read_hosts(const std::string& file, const Complain& complain) {
  Hosts hosts;
  TRY(read_lines(file, complain, [&](Words words, std::size_t) -> Result<void> {
    if (words.size() != 2) return fail(EINVAL, "write `ADDRESS GID`");
    const wire::AcmAddress address = TRY(parse_address(words[0]));
    const auto gid = wire::AcmAddress::parse(words[1]);
    if (!gid || gid->type != wire::AcmType::ipv6 || gid->ip().is_zero()) {
      return fail(EINVAL, "'{}' is not a GID", words[1]);
    }
    const auto [place, added] = hosts.emplace(address, gid->ip());
    if (added || place->second == gid->ip()) return {};
    return fail(EINVAL, "{} already has the GID {}", words[0], to_string(place->second));
  }));
  return hosts;
}

}  // namespace verbena::acm
