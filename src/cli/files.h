#pragma once

#include <string>

#include "base/result.h"

namespace verbena::cli {

Result<> write_file(const std::string& path, std::string_view content);
/// Finds out beforehand, and without touching a file that is there.
Result<> check_writable(const std::string& path);
/// Empty if the file cannot be read.
std::string first_line_of(const std::string& path);
/// As access(2), but blind to the files that an outer `verbena run` shows for the software device.
bool kernel_allows(const std::string& path, int mode);
bool is_same_file(const std::string& one, const std::string& other);

}  // namespace verbena::cli
