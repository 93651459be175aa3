// lossy_wire TAP TAP LOSS REORDER DUPLICATE
//
// Makes two taps and passes frames between them until it is ended. RoCEv2 frames are lost, held
// back and repeated, each with the given percentage, by a seeded choice. It then prints how often.

#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_ether.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <deque>
#include <vector>

#include "base/random.h"
#include "wire/ip.h"

namespace {

using namespace verbena;

volatile std::sig_atomic_t ended = 0;

int open_tap(std::string_view name) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_flags = IFF_TAP | IFF_NO_PI;
  const int tap = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
  if (ioctl(tap, TUNSETIFF, &request) == 0) return tap;
  std::perror("lossy_wire: making a tap");
  std::exit(1);
}

bool is_roce(Bytes frame) {
  if (frame.size() < ETH_HLEN + wire::size_of<wire::Ipv4> + wire::size_of<wire::Udp>) return false;
  const Bytes ip = frame.subspan(ETH_HLEN);
  const std::size_t ip_size = ip[0] >> 4 == 4 ? wire::size_of<wire::Ipv4> : wire::grh_size;
  const auto udp = wire::decode<wire::Udp>(ip.subspan(std::min(ip_size, ip.size())));
  return udp && udp->destination_port == wire::roce_udp_port;
}

struct Faults {
  double loss, reorder, duplicate;
  Random random{1};
  unsigned long frames = 0, lost = 0, reordered = 0, duplicated = 0;
};

struct Direction {
  int from, to;
  /// Frames held back, each until the count of frames reaches its number.
  std::deque<std::pair<unsigned long, std::vector<std::uint8_t>>> held;

  void put(Bytes frame) const { std::ignore = write(to, frame.data(), frame.size()); }

  void release(unsigned long up_to) {
    for (; !held.empty() && held.front().first <= up_to; held.pop_front()) put(held.front().second);
  }

  bool pass_one(Faults& faults) {
    std::array<std::uint8_t, 10'000> buffer;
    const ssize_t size = read(from, buffer.data(), buffer.size());
    if (size <= 0) return false;
    const Bytes frame = Bytes{buffer}.first(size);
    if (!is_roce(frame)) return put(frame), true;
    const auto hold = [&] {
      held.emplace_back(faults.frames + 1 + faults.random.below(8),
                        std::vector(frame.begin(), frame.end()));
    };
    ++faults.frames;
    if (faults.random.chance(faults.loss)) {
      ++faults.lost;
    } else if (faults.random.chance(faults.reorder)) {
      ++faults.reordered;
      hold();
    } else {
      put(frame);
      if (faults.random.chance(faults.duplicate)) ++faults.duplicated, hold();
    }
    release(faults.frames);
    return true;
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) return 2;
  const auto percent = [&](int index) { return std::strtod(argv[index], nullptr) / 100; };
  Faults faults{percent(3), percent(4), percent(5)};
  const int left = open_tap(argv[1]), right = open_tap(argv[2]);
  std::array directions{Direction{left, right}, Direction{right, left}};
  std::signal(SIGTERM, [](int) { ended = 1; });
  while (!ended) {
    std::array inputs{pollfd{left, POLLIN, 0}, pollfd{right, POLLIN, 0}};
    const bool holding = !directions[0].held.empty() || !directions[1].held.empty();
    const timespec limit{.tv_nsec = holding ? 200'000 : 100'000'000};
    const bool quiet = ppoll(inputs.data(), inputs.size(), &limit, nullptr) == 0;
    for (Direction& direction : directions) {
      if (quiet) direction.release(~0UL);
      for (int turn = 0; turn < 32 && direction.pass_one(faults);) ++turn;
    }
  }
  std::printf("%lu frames, %lu lost, %lu reordered, %lu duplicated\n", faults.frames, faults.lost,
              faults.reordered, faults.duplicated);
}
