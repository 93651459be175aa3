// libFuzzer's entry points. It leaves arguments that start with two dashes to us.

#include <cstdlib>

#include "fuzz/targets.h"

namespace {
const verbena::fuzz::Target* chosen = nullptr;
}

// NOLINTBEGIN(readability-identifier-naming, readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  const std::string_view first = *argc > 1 ? (*argv)[1] : "";
  for (const auto& target : verbena::fuzz::targets) {
    if (first == "--list") fmt::print("{}\n", target.name);
    if (first == fmt::format("--target={}", target.name)) chosen = &target;
  }
  if (chosen != nullptr) return 0;
  if (first == "--list") std::exit(0);
  fmt::print(stderr, "usage: fuzz_test --list | --target=NAME [libFuzzer's arguments]\n");
  std::exit(2);
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  verbena::fuzz::Input input{{data, size}};
  chosen->run(input);
  return 0;
}
// NOLINTEND(readability-identifier-naming, readability-non-const-parameter)
