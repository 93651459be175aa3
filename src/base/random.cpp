#include "base/random.h"

#include <algorithm>
#include <bit>
#include <cstdlib>

namespace verbena {

Random::Random(std::uint64_t seed)
    : key_{static_cast<std::uint32_t>(seed), static_cast<std::uint32_t>(seed >> 32)} {}

Random Random::from_system() {
  Random random{0};
  arc4random_buf(random.key_.data(), sizeof random.key_);
  return random;
}

Random Random::split() {
  Random other{0};
  for (auto& word : other.key_) word = next();
  return other;
}

std::uint32_t Random::next() {
  if (used_ == block_.size()) refill();
  return block_[used_++];
}

void Random::refill() {
  Block input{0x61707865, 0x3320646e, 0x79622d32, 0x6b206574};
  std::copy(key_.begin(), key_.end(), input.begin() + 4);
  input[12] = static_cast<std::uint32_t>(counter_);
  input[13] = static_cast<std::uint32_t>(counter_++ >> 32);

  Block& x = block_ = input;
  const auto quarter_round = [&x](int a, int b, int c, int d) {
    x[d] = std::rotl(x[d] ^ (x[a] += x[b]), 16);
    x[b] = std::rotl(x[b] ^ (x[c] += x[d]), 12);
    x[d] = std::rotl(x[d] ^ (x[a] += x[b]), 8);
    x[b] = std::rotl(x[b] ^ (x[c] += x[d]), 7);
  };
  for (int double_round = 0; double_round < 4; ++double_round) {
    for (int i = 0; i < 4; ++i) quarter_round(i, 4 + i, 8 + i, 12 + i);
    for (int i = 0; i < 4; ++i)
      quarter_round(i, 4 + (i + 1) % 4, 8 + (i + 2) % 4, 12 + (i + 3) % 4);
  }
  for (std::size_t i = 0; i < x.size(); ++i) x[i] += input[i];
  used_ = 0;
}

}  // namespace verbena
