#include "node/ring.h"

namespace verbena::node {

bool RingWriter::wait_for_room(std::uint32_t bulk, std::uint32_t window) {
  known_consumed_ = consumed();
  if (find_room(bulk, window)) return true;
  if (!ring_.wants_room.load()) ring_.wants_room.store(true);
  known_consumed_ = ring_.consumed.load();
  return find_room(bulk, window);
}

}  // namespace verbena::node
