#pragma once

// The "full" output of OpenSM's path record dump. Each port has a heading,
//   Channel Adapter 0x0002000000020001, base LID 2, LMC 0, port 1
// and then a line `DLID : SL : MTU : rate` for each LID that it reaches.

#include "acm/config_file.h"
#include "sa/path_key.h"

namespace verbena::acm {

/// The paths from one port. `from` gives its GID and base LID, and the fields that the file lacks.
/// Fails if the file has no heading for that port with that LID, since it is then out of date.
Result<std::vector<sa::Paths>> read_routes(const std::string& file, const wire::PathRecord& from,
                                           const Complain& complain);

/// Complains of what is wrong in any port's part.
void check_routes(const std::string& file, const Complain& complain);

}  // namespace verbena::acm
