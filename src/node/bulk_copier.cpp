#include "node/bulk_copier.h"

#include <algorithm>
#include <atomic>

#include "base/clock.h"

#if defined(__x86_64__)
#include <emmintrin.h>
#endif

namespace verbena::node {
namespace {

void copy_bytes(Bytes bytes, std::uint8_t* out, [[maybe_unused]] bool streaming) {
  std::size_t done = 0;
#if defined(__x86_64__)
  if (streaming) {
    for (; done + 64 <= bytes.size(); done += 64) {
      const auto* from = reinterpret_cast<const __m128i*>(&bytes[done]);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        _mm_stream_si128(reinterpret_cast<__m128i*>(out + done) + i, _mm_loadu_si128(from + i));
      }
    }
    // Streaming stores are not ordered with the one that publishes the record.
    _mm_sfence();
  }
#endif
  std::memcpy(out + done, bytes.data() + done, bytes.size() - done);
}

}  // namespace

void BulkCopier::copy_long(Bytes bytes, std::uint8_t* out) {
  constexpr std::uint32_t timed_every = 8, other_way_every = 64;
  if (++copies_ % timed_every != 0) return copy_bytes(bytes, out, streaming_);

  const bool streaming = streaming_ != (copies_ % other_way_every == timed_every * 2);
  const Time start = now();
  copy_bytes(bytes, out, streaming);
  std::atomic_thread_fence(std::memory_order_seq_cst);
  const float sample =
      static_cast<float>((now() - start).count()) * 1024 / static_cast<float>(bytes.size());

  // Page faults and preemption only ever add time, so a slow sample counts for little.
  float& cost = cost_[streaming];
  cost = cost == 0 || sample < cost / 2 ? sample : cost + (std::min(sample, 2 * cost) - cost) / 4;
  // Streaming also makes the reader go to memory, which this side cannot time.
  constexpr float margin = 1.5;
  streaming_ = cost_[true] != 0 && cost_[true] * margin < cost_[false];
}

}  // namespace verbena::node
