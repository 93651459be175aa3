#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>

namespace verbena {

/// A folder in memory, as /run is, that is removed with all that is in it.
struct Scratch {
  Scratch() { mkdtemp(path.data()); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(path); }

  std::string write(const std::string& name, std::string_view text) const {
    std::ofstream{path + "/" + name} << text;
    return path + "/" + name;
  }

  std::string path = "/dev/shm/verbena-acm.XXXXXX";
};

}  // namespace verbena
