#pragma once

#include <string>

namespace verbena::engine {

class Engine;

/// This process's IDs and QPs, as the bytes of `node::CensusEntry`s.
std::string take_census(Engine& engine);

}  // namespace verbena::engine
