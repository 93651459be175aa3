#pragma once

#include <string>

#include "base/result.h"

namespace verbena::cli {

/// lib/verbena beside this executable's folder, by a path that the dynamic loader can take.
Result<std::string> library_folder();

}  // namespace verbena::cli
