#include "sa/path_key.h"

namespace verbena::sa {

std::string_view describe(Origin origin) {
  switch (origin) {
    case Origin::daemon: break;
    case Origin::shared_table: return "shared table";
    case Origin::cache: return "daemon's cache";
    case Origin::subnet_administrator: return "subnet administrator";
    case Origin::route_file: return "route file";
    case Origin::multicast: return "multicast";
    case Origin::loopback: return "loopback";
    case Origin::unconfirmed: return "daemon's cache, unconfirmed";
  }
  return "daemon";
}

}  // namespace verbena::sa
