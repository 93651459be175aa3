#pragma once

#include <string>

#include "base/result.h"

namespace verbena::cli {

Result<> write_file(const std::string& path, std::string_view content);
bool is_same_file(const std::string& one, const std::string& other);

}  // namespace verbena::cli
