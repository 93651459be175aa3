#include "acm/options.h"

#include "wire/rates.h"

namespace verbena::acm {
namespace {

using Setter = std::function<Result<void>(std::string_view)>;

Setter text_option(std::string& option) {
  return [&](std::string_view word) -> Result<void> {
    option = word;
    return {};
  };
}

template <class T>
Setter number_option(T& option, std::uint64_t least, std::uint64_t most) {
  return [=, &option](std::string_view word) {
    return parse_number(word, least, most).transform([&](auto value) {
      option = static_cast<T>(value);
    });
  };
}

/// The choices stand for the values 0, 1 and so on. "no" is another word for a first choice of
/// "none".
template <class T, class... Choices>
Setter choice_option(T& option, std::string_view first, Choices... rest) {
  return [=, &option](std::string_view word) {
    return parse_choice(first == "none" && same_word(word, "no") ? first : word, {first, rest...})
        .transform([&](std::size_t index) { option = static_cast<T>(index); });
  };
}

Setter flag_option(bool& option) {
  return [&](std::string_view word) {
    return parse_choice(word, {"no", "yes", "0", "1", "false", "true"})
        .transform([&](std::size_t index) { option = index % 2 != 0; });
  };
}

Setter minutes_option(Duration& option) {
  return [&](std::string_view word) -> Result<void> {
    option = word == "-1" ? Duration::max()
                          : std::chrono::minutes{TRY(parse_number(word, 0, 10'000'000))};
    return {};
  };
}

Setter coded_option(std::uint8_t& option, std::optional<std::uint8_t> (*code_of)(unsigned),
                    std::string_view expected) {
  return [=, &option](std::string_view word) -> Result<void> {
    const auto code = code_of(parse_number(word, 0, 4096).value_or(0));
    if (!code) return fail(EINVAL, "'{}' is not {}", word, expected);
    option = *code;
    return {};
  };
}

std::vector<std::pair<std::string_view, Setter>> setters_of(Options& o) {
  return {
      {"log_file", text_option(o.log_file)},
      {"log_level", number_option(o.log_level, 0, 100)},
      {"umad_debug_level", number_option(o.umad_debug_level, 0, 100)},
      {"lock_file", text_option(o.lock_file)},
      {"server_mode", choice_option(o.server_mode, "unix", "loop", "open")},
      {"server_port", number_option(o.server_port, 1, 65535)},
      {"acme_plus_kernel_only", flag_option(o.acme_plus_kernel_only)},
      {"timeout", number_option(o.timeout, 1, 600'000)},
      {"retries", number_option(o.retries, 0, 100)},
      {"sa_depth", number_option(o.sa_depth, 1, 4096)},
      {"sa_subscribe", flag_option(o.sa_subscribe)},
      {"support_ips_in_addr_cfg", flag_option(o.support_ips_in_addr_cfg)},
      {"addr_prot", [](auto word) { return parse_choice(word, {"acm"}).transform([](auto) {}); }},
      {"addr_timeout", minutes_option(o.addr_timeout)},
      {"addr_preload", choice_option(o.addr_preload, "none", "acm_hosts")},
      {"addr_data_file", text_option(o.addr_data_file)},
      {"route_prot", choice_option(o.route_by_multicast, "sa", "acm")},
      {"loopback_prot", choice_option(o.local_loopback, "none", "local")},
      {"route_timeout", minutes_option(o.route_timeout)},
      {"route_preload", choice_option(o.route_preload, "none", "opensm_full_v1", "sa")},
      {"route_data_file", text_option(o.route_data_file)},
      {"max_paths", number_option(o.max_paths, 16, 1 << 24)},
      {"resolve_depth", number_option(o.resolve_depth, 1, 4096)},
      {"send_depth", number_option(o.send_depth, 1, 4096)},
      {"recv_depth", number_option(o.recv_depth, 1, 16384)},
      {"min_mtu", coded_option(o.min_mtu, wire::mtu_code, "256, 512, 1024, 2048 or 4096")},
      {"min_rate", coded_option(o.min_rate, wire::rate_code, "a link rate in Gb/s, such as 10")},
      {"provider_lib_path", text_option(o.provider_lib_path)},
  };
}

Result<void> assign_provider(Options& options, Words words, std::size_t line) {
  if (words.size() != 3)
    return fail(EINVAL, "write `provider NAME PREFIX` or `provider NAME default`");
  if (same_word(words[2], "default")) {
    options.default_provider = words[1];
  } else {
    const std::uint64_t prefix = TRY(parse_number(words[2], 0, UINT64_MAX, 16));
    options.providers[prefix] = words[1];
  }
  options.provider_lines[std::string{words[1]}] = line;
  return {};
}

}  // namespace

Result<Options> read_options(const std::string& file, const Complain& complain) {
  Options options;
  const auto setters = setters_of(options);
  TRY(read_lines(file, complain, [&](Words words, std::size_t line) -> Result<void> {
    if (same_word(words[0], "provider")) return assign_provider(options, words, line);
    for (const auto& [name, set] : setters) {
      if (!same_word(name, words[0])) continue;
      if (words.size() == 1) return fail(EINVAL, "{} takes one value", name);
      if (name == "lock_file") options.lock_file_line = line;
      // The rest of the line, since a file's name may have blanks.
      const Result<void> done = set({words[1].begin(), words.back().end()});
      return done ? done : fail(EINVAL, "{}: {}", name, done.error().why);
    }
    return fail(EINVAL, "'{}' is not an option of verbena acm", words[0]);
  }));
  return options;
}

}  // namespace verbena::acm
