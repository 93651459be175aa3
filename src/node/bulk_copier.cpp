#include "node/bulk_copier.h"

#include <algorithm>
#include <atomic>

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

Trial BulkCopier::copy_long(Bytes bytes, std::uint8_t* out) {
  constexpr std::uint32_t timed_every = 32, other_way_every = 128;
  const bool other_way = ++copies_ % other_way_every == timed_every;
  const bool streaming = wants_streaming_.load(std::memory_order_relaxed) != other_way;
  copy_bytes(bytes, out, streaming);
  if (copies_ % timed_every != 0) return Trial::none;
  return streaming ? Trial::streaming_stores : Trial::ordinary_stores;
}

void BulkJudge::note(Trial trial, std::size_t bytes, Duration took) {
  const float sample = static_cast<float>(took.count()) * 1024 / static_cast<float>(bytes + 1);
  // Page faults and preemption only ever add time, so a slow sample counts for little.
  float& cost = cost_[trial == Trial::streaming_stores];
  cost = cost == 0 || sample < cost / 2 ? sample : cost + (std::min(sample, 2 * cost) - cost) / 4;
  // Where the reader sees no clear gain, streaming only slows the writer.
  constexpr float margin = 1.25;
  const bool streaming = cost_[true] != 0 && cost_[true] * margin < cost_[false];
  if (wants_streaming_.load(std::memory_order_relaxed) != streaming) {
    wants_streaming_.store(streaming, std::memory_order_relaxed);
  }
}

}  // namespace verbena::node
