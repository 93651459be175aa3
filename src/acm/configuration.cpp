#include "acm/configuration.h"

namespace verbena::acm {

Result<Configuration> Configuration::read(const std::optional<std::string>& option_file,
                                          const std::optional<std::string>& address_file,
                                          const Complain& complain) {
  Configuration all{.option_file = option_file.value_or("/etc/rdma/ibacm_opts.cfg"),
                    .address_file = address_file.value_or("/etc/rdma/ibacm_addr.cfg")};
  auto options = read_options(all.option_file, complain);
  if (options || option_file || options.error().code != ENOENT) all.options = TRY(options);

  auto assignments =
      read_assignments(all.address_file, all.options.support_ips_in_addr_cfg, complain);
  if (assignments || address_file || assignments.error().code != ENOENT) {
    all.assignments = TRY(assignments);
  }

  if (!all.options.addr_preload) return all;
  // As in ibacm, a preload that fails does not stop the daemon: names can still be asked for.
  if (auto hosts = read_hosts(all.options.addr_data_file, complain)) {
    all.hosts = std::move(*hosts);
  } else {
    complain(hosts.error().why);
  }
  return all;
}

}  // namespace verbena::acm
