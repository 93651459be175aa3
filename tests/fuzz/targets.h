#pragma once

#include "fuzz/input.h"

namespace verbena::fuzz {

// Each throws or crashes if the product mishandles the input.
void fuzz_packets(Input& input);
void fuzz_ring(Input& input);
void fuzz_cm(Input& input);
void fuzz_sa(Input& input);
void fuzz_names(Input& input);
void fuzz_acm(Input& input);
void fuzz_netlink(Input& input);
void fuzz_files(Input& input);
void fuzz_faults(Input& input);
void fuzz_captures(Input& input);

struct Target {
  std::string_view name;
  void (*run)(Input&);
};

inline constexpr std::array targets{
    Target{"packets", fuzz_packets}, Target{"ring", fuzz_ring},
    Target{"cm", fuzz_cm},           Target{"sa", fuzz_sa},
    Target{"names", fuzz_names},     Target{"acm", fuzz_acm},
    Target{"netlink", fuzz_netlink}, Target{"files", fuzz_files},
    Target{"faults", fuzz_faults},   Target{"captures", fuzz_captures}};

}  // namespace verbena::fuzz
