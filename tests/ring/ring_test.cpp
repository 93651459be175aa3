#include "node/ring.h"

#include <gtest/gtest.h>

#include <cstring>
#include <deque>
#include <vector>

#include "base/random.h"

namespace verbena::node {
namespace {

struct Ring {
  std::unique_ptr<RingMemory> memory = std::make_unique<RingMemory>();
  RingWriter writer{*memory};
  RingReader reader{*memory};
};

bool holds_only(Bytes bytes, std::uint8_t value) {
  return bytes.empty() ||
         (bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0);
}

TEST(Ring, KeepsEveryRecordWholeAndInOrderWhateverTheSizesAndWindow) {
  struct Sent {
    std::uint32_t tag, head, payload;
  };
  Random random{1};
  Ring ring;
  std::deque<Sent> unread;
  int times_full = 0;
  for (std::uint32_t step = 0; step < 200'000; ++step) {
    // Long runs that favour one side, so that the ring both fills and empties.
    if (random.chance(step / 2000 % 2 == 0 ? 0.7 : 0.3)) {
      const Sent record{step, random.below(100),
                        random.below(random.chance(0.2) ? RingMemory::longest_payload + 1 : 200)};
      const std::uint32_t window =
          step / 5000 % 2 == 0 ? RingWriter::smallest_window : RingMemory::bulk_size;
      const auto space = ring.writer.reserve(record.head, record.payload, window);
      if (space.head == nullptr) {
        ASSERT_FALSE(unread.empty()) << "an empty ring must take any record";
        ASSERT_TRUE(ring.reader.writer_was_waiting());
        ++times_full;
        continue;
      }
      std::memset(space.head, static_cast<std::uint8_t>(~step), record.head);
      std::memset(space.payload, static_cast<std::uint8_t>(step), record.payload);
      ring.writer.commit(step);
      unread.push_back(record);
    } else if (ring.reader.has_record()) {
      const auto [tag, head, payload] = ring.reader.peek();
      ASSERT_EQ(std::tuple(tag, head.size(), payload.size()),
                std::tuple(unread.front().tag, unread.front().head, unread.front().payload));
      ASSERT_TRUE(holds_only(head, ~tag) && holds_only(payload, tag)) << "record " << tag;
      ring.reader.pop();
      unread.pop_front();
    } else {
      ASSERT_TRUE(unread.empty());
    }
  }
  EXPECT_GT(times_full, 1000);
}

TEST(Ring, NoLabelMakesARecordReachOutsideTheRing) {
  Random random{2};
  Ring ring;
  const Bytes whole = bytes_of(*ring.memory);
  for (int i = 0; i < 100'000; ++i) {
    ring.memory->slots[0].label = {random.next(), static_cast<std::uint16_t>(random.next()),
                                   static_cast<std::uint16_t>(random.below(9000)),
                                   static_cast<std::uint8_t>(random.next())};
    const RingReader::Record record = ring.reader.peek();
    for (const Bytes part : {record.head, record.payload}) {
      ASSERT_TRUE(part.empty() || (part.data() >= whole.data() && &part.back() <= &whole.back()));
    }
  }
}

}  // namespace
}  // namespace verbena::node
