#pragma once

#include <optional>

#include "acm/address_files.h"
#include "acm/options.h"

namespace verbena::acm {

/// All that the daemon reads when it starts.
struct Configuration {
  std::string option_file, address_file;
  Options options;
  /// Empty if there is no address file, and the ports then take the host's name.
  std::optional<std::vector<Assignment>> assignments;
  Hosts hosts;

  /// A file that is not named is the one in /etc/rdma, which need not exist.
  static Result<Configuration> read(const std::optional<std::string>& option_file,
                                    const std::optional<std::string>& address_file,
                                    const Complain& complain);
};

}  // namespace verbena::acm
