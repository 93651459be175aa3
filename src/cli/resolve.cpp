#include <charconv>

#include "cli/acm_output.h"
#include "cli/commands.h"
#include "cli/daemon_client.h"
#include "cli/terminal.h"

namespace verbena::cli {
namespace {

using wire::AcmAddress;
using wire::AcmType;

std::optional<std::uint64_t> whole_number(std::string_view word, std::uint64_t most) {
  const bool is_hex = word.starts_with("0x") || word.starts_with("0X");
  std::uint64_t value = 0;
  const auto [end, error] =
      std::from_chars(word.begin() + (is_hex ? 2 : 0), word.end(), value, is_hex ? 16 : 10);
  if (error != std::errc{} || end != word.end() || value > most) return std::nullopt;
  return value;
}

Result<std::uint64_t> numeric_option(const Arguments& arguments, std::string_view name,
                                     std::uint64_t most) {
  const std::string word = arguments.get(name).value_or("0");
  if (const auto value = whole_number(word, most)) return *value;
  return fail(EINVAL, "--{} takes a number up to {:#x}, not \"{}\"", name, most, word);
}

Result<AcmAddress> address_from(const std::string& word) {
  if (const auto address = AcmAddress::parse(word)) return *address;
  return fail(EINVAL, "a name has 1 to 63 bytes");
}

/// GIDs are written like IPv6 addresses, and a subnet's prefix is nearly always in fe80::/9.
std::string form_of(const std::string& word) {
  if (whole_number(word, UINT64_MAX)) return "lid";
  const auto address = AcmAddress::parse(word);
  const bool is_gid = address && address->type == AcmType::ipv6 && address->bytes[0] == 0xfe &&
                      address->bytes[1] >= 0x80;
  return is_gid ? "gid" : "address";
}

class Resolver {
 public:
  Resolver(const Arguments& arguments, const sa::PathKey& wishes)
      : client_(daemon_files(arguments)),
        wishes_(wishes),
        source_(arguments.get("source")),
        form_(arguments.get("as")) {}

  Result<sa::Answer> resolve(const std::string& word) {
    const std::string form = form_.value_or(form_of(word));
    sa::PathKey key = wishes_;
    if (form == "lid") {
      key.destination_lid = static_cast<Lid>(whole_number(word, 0xbfff).value_or(0));
      if (key.destination_lid == Lid{}) return fail(EINVAL, "a LID is a number from 1 to 49151");
    } else if (form == "service") {
      const wire::ServiceRecord service = TRY(client_.services(word)).at(0);
      key.destination = service.gid;
      key.service_id = service.id;
      key.pkey = service.pkey;
    } else if (form == "gid") {
      key.destination = TRY(gid_from(word));
    } else {
      return by_address(word);
    }
    if (source_) key.source = TRY(gid_from(*source_));
    return client_.resolve(key, paths::full_patience);
  }

 private:
  static Result<Gid> gid_from(const std::string& word) {
    const AcmAddress address = TRY(address_from(word));
    if (address.type != AcmType::ipv6) return fail(EINVAL, "\"{}\" is not a GID", word);
    return address.ip();
  }

  Result<sa::Answer> by_address(const std::string& word) {
    const AcmAddress source = source_ ? TRY(address_from(*source_)) : AcmAddress{};
    sa::Answer answer = TRY(client_.resolve(source, TRY(address_from(word)), paths::full_patience));
    if (wishes_ == sa::PathKey{}) return answer;
    // Only a request by GID can name a partition or a service.
    sa::PathKey key = wishes_;
    key.source = answer.paths.front().sgid;
    key.destination = answer.paths.front().dgid;
    if (key.pkey == Pkey{}) key.pkey = answer.paths.front().pkey;
    return client_.resolve(key, paths::full_patience);
  }

  paths::Client client_;
  sa::PathKey wishes_;
  std::optional<std::string> source_, form_;
};

Result<int> run_resolve(const Arguments& arguments) {
  sa::PathKey wishes;
  wishes.service_id = TRY(numeric_option(arguments, "service-id", UINT64_MAX));
  wishes.pkey = static_cast<Pkey>(TRY(numeric_option(arguments, "pkey", 0xffff)));
  wishes.qos_class = TRY(numeric_option(arguments, "qos-class", 0xfff));
  Resolver resolver{arguments, wishes};

  const bool as_json = arguments.get("format") == "json";
  std::vector<Resolved> all;
  for (const std::string& word : arguments.all("DEST")) {
    const Resolved& resolved = all.emplace_back(word, resolver.resolve(word));
    if (!resolved.answer && resolved.answer.error().code == ENOENT)
      return Failure{resolved.answer.error()};
    if (as_json) continue;
    if (resolved.answer) {
      TRY(print(resolved_as_text(resolved)));
    } else {
      print_error(fmt::format("{}: {}", word, resolved.answer.error().why));
    }
  }
  if (as_json) TRY(print(resolved_as_json(all)));
  return std::ranges::all_of(all, [](const Resolved& one) { return one.answer.has_value(); }) ? 0
                                                                                              : 1;
}

}  // namespace

Command resolve_command() {
  return {
      .name = "resolve",
      .summary = "Print the InfiniBand paths to hosts, and where they came from",
      .description =
          {"It looks where a program would: in the shared table of `verbena acm`, and then by "
           "asking that "
           "daemon, or a stock ibacm. The exit status is 1 if any destination has no path."},
      .options = {{.name = "source",
                   .value = "ADDRESS",
                   .help = "The local end: a GID for a GID or LID, else a name or IP address.",
                   .letter = 's'},
                  {.name = "as",
                   .value = "FORM",
                   .help = "Read each DEST as a gid, a lid, an address (a name or IP address), or "
                           "the name of a service "
                           "that is registered with the SA.",
                   .choices = {"gid", "lid", "address", "service"}},
                  {.name = "pkey", .value = "NUMBER", .help = "The partition, such as 0x8001."},
                  {.name = "service-id",
                   .value = "NUMBER",
                   .help = "The service ID, for an SA with a QoS policy."},
                  {.name = "qos-class",
                   .value = "NUMBER",
                   .help = "The QoS class, for an SA with a QoS policy."},
                  {.name = "format",
                   .value = "FORMAT",
                   .help = "text (the default) or json.",
                   .choices = {"text", "json"}},
                  run_dir_option()},
      .operands = {{.name = "DEST",
                    .help = "A GID such as fe80::2:0:7:1, a LID, an IP address or a name.",
                    .repeatable = true}},
      .examples = {{"Find the paths to two hosts", "verbena resolve node07 192.0.2.8"},
                   {"Find one in a partition", "verbena resolve --pkey 0x8001 fe80::2:0:7:1"}},
      .run = run_resolve,
  };
}

}  // namespace verbena::cli
