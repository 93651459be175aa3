#pragma once

#include <optional>
#include <string_view>

namespace verbena {

/// An environment variable through which `verbena run` configures the libraries.
struct Setting {
  const char* name;

  static const Setting acm_dir, connect_timeout, device, fault, keepalive, network, node, pcap,
      seed, trace, trace_file;
};

inline constexpr Setting Setting::acm_dir{"VERBENA_ACM_DIR"};
inline constexpr Setting Setting::connect_timeout{"VERBENA_CONNECT_TIMEOUT"};
inline constexpr Setting Setting::device{"VERBENA_DEVICE"};
inline constexpr Setting Setting::fault{"VERBENA_FAULT"};
inline constexpr Setting Setting::keepalive{"VERBENA_KEEPALIVE"};
inline constexpr Setting Setting::network{"VERBENA_NETWORK"};
inline constexpr Setting Setting::node{"VERBENA_NODE"};
inline constexpr Setting Setting::pcap{"VERBENA_PCAP"};
inline constexpr Setting Setting::seed{"VERBENA_SEED"};
inline constexpr Setting Setting::trace{"VERBENA_TRACE"};
inline constexpr Setting Setting::trace_file{"VERBENA_TRACE_FILE"};

/// The setting's text, unless it is unset or empty.
std::optional<std::string_view> setting(Setting which);

}  // namespace verbena
