// Gives each target its examples, and then seeded inputs: damaged examples and random bytes.

#include <filesystem>
#include <fstream>
#include <set>

#include "fuzz/targets.h"

namespace verbena::fuzz {
namespace {

std::vector<Buffer> examples_in(const std::filesystem::path& folder) {
  std::vector<Buffer> examples;
  if (!exists(folder)) return examples;
  const std::set<std::filesystem::path> files{std::filesystem::directory_iterator{folder}, {}};
  for (const auto& path : files) {
    std::ifstream file{path};
    examples.emplace_back(std::istreambuf_iterator<char>{file}, std::istreambuf_iterator<char>{});
  }
  return examples;
}

Buffer input_for(std::uint64_t seed, const std::vector<Buffer>& examples) {
  if (seed < examples.size()) return examples[seed];
  Random random{seed};
  Buffer bytes(random.below(1024));
  for (std::uint8_t& byte : bytes) byte = random.chance(0.3) ? 0 : random.next();
  if (examples.empty() || random.chance(0.3)) return bytes;
  Buffer example = examples[seed % examples.size()];
  Input{bytes}.damage(example);
  return example;
}

}  // namespace
}  // namespace verbena::fuzz

// NOLINTNEXTLINE(bugprone-exception-escape): that fails the test, with the message
int main(int argc, char** argv) {
  using namespace verbena::fuzz;
  require(argc == 2, "usage: fuzz_test EXAMPLE_FOLDER");
  for (const Target& target : targets) {
    fmt::print(stderr, "{}\n", target.name);
    const auto examples = examples_in(std::filesystem::path{argv[1]} / target.name);
    for (std::uint64_t seed = 0; seed < 200; ++seed) {
      const Buffer bytes = input_for(seed, examples);
      Input input{bytes};
      try {
        target.run(input);
      } catch (const std::exception& error) {
        fmt::print(stderr, "seed {} fails: {}\n", seed, error.what());
        return 1;
      }
    }
  }
}
