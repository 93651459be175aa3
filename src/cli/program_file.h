#pragma once

#include <optional>
#include <string>

namespace verbena::cli {

/// The file that a shell would run for this name.
std::optional<std::string> find_program(const std::string& name);

/// Why the dynamic loader will not preload our libraries into the program, as in "is setuid".
std::optional<std::string> obstacle_to_preloading(const std::string& path);

/// The interpreter or dynamic loader that the file asks for.
std::optional<std::string> interpreter_of(const std::string& path);

}  // namespace verbena::cli
