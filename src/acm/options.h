#pragma once

// The option file, ibacm_opts.cfg.

#include <map>

#include "acm/config_file.h"
#include "base/time.h"

namespace verbena::acm {

inline constexpr std::string_view builtin_provider_name = "verbena";

/// Each member is the option of that name. docs/acm.md explains them.
struct Options {
  enum class ServerMode { unix_socket, loopback, open };
  enum class RoutePreload { none, file, sa };

  std::string log_file = "/var/log/ibacm.log";
  int log_level = 0;
  int umad_debug_level = 0;
  /// Empty for the one in the run folder.
  std::string lock_file;

  ServerMode server_mode = ServerMode::unix_socket;
  std::uint16_t server_port = 6125;
  bool acme_plus_kernel_only = false;

  std::chrono::milliseconds timeout{2000};
  unsigned retries = 2;
  unsigned sa_depth = 64;
  bool sa_subscribe = true;

  bool support_ips_in_addr_cfg = false;
  Duration addr_timeout = 24h;
  bool addr_preload = false;
  std::string addr_data_file = "/etc/rdma/ibacm_hosts.data";

  bool route_by_multicast = false;
  bool local_loopback = true;
  Duration route_timeout = Duration::max();
  RoutePreload route_preload = RoutePreload::none;
  std::string route_data_file = "/etc/rdma/ibacm_route.data";
  unsigned max_paths = 131072;

  unsigned resolve_depth = 16, send_depth = 16, recv_depth = 1024;
  /// 2048 bytes as an `ibv_mtu`, and 10 Gb/s as an `ibv_rate`.
  std::uint8_t min_mtu = 4, min_rate = 3;

  std::string provider_lib_path = VERBENA_PROVIDER_FOLDER;
  std::string default_provider{builtin_provider_name};
  /// By subnet prefix.
  std::map<std::uint64_t, std::string> providers;

  /// Where the option file names the lock, and each provider.
  std::size_t lock_file_line = 0;
  std::map<std::string, std::size_t> provider_lines;

  bool operator==(const Options&) const = default;
};

Result<Options> read_options(const std::string& file, const Complain& complain);

}  // namespace verbena::acm
