#pragma once

#include "acm/provider.h"

namespace verbena::acm {

/// Answers from a path database that it mirrors in the shared table. Names and IP addresses come
/// from the hosts file, or by multicast where the device has verbs.
std::unique_ptr<Provider> make_builtin_provider(Services& services, Port& port);

}  // namespace verbena::acm
