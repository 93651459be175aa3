#pragma once

// The stream protocol's rules: what may be written where, and when the peer is owed a grant. It
// makes no RDMA call and owns no memory; it hands out Writes for the caller to post in order.

#include <optional>
#include <span>

#include "base/result.h"
#include "wire/rsocket.h"

namespace verbena::rsocket {

using wire::rsocket::Hello;
using wire::rsocket::Mapping;
using wire::rsocket::Notice;
using wire::rsocket::Region;

/// What comes free when a write completes: its share of the send queue and send buffer, and that
/// of the writes before it that asked for no completion.
struct Receipt {
  std::uint32_t bytes = 0;
  std::uint32_t entries = 0;
};

struct Write {
  Region target{};
  /// Where in the send buffer the `target.length` bytes go first.
  std::uint32_t staged_at = 0;
  std::optional<Notice> notice;
  /// If set, ask for a completion and hand this to `Flow::completed`.
  std::optional<Receipt> receipt;
};

/// The send queue's entries and the send buffer's bytes, both of which come free in order.
class SendSpace {
 public:
  /// Every write starts on a cache line of its own.
  static constexpr std::uint32_t alignment = 64;

  SendSpace(std::uint32_t entries, std::uint32_t bytes) : total_{bytes, entries}, free_{total_} {}

  std::uint32_t entries() const { return free_.entries; }
  std::uint32_t bytes() const { return free_.bytes; }
  std::uint32_t adjoining_bytes() const { return std::min(free_.bytes, total_.bytes - next_); }
  /// Whether every completion that was asked for has come.
  bool settled() const { return free_.entries + unreported_.entries == total_.entries; }

  void take(Write& write, std::uint32_t entries, bool must_report);
  void give_back(Receipt receipt);

 private:
  Receipt total_, free_, unreported_;
  std::uint32_t next_ = 0;
};

class Flow {
 public:
  /// The peer keeps at most two buffers on offer.
  static constexpr std::uint32_t offer_slots = 2;
  /// Grants and control notices need no credit, so this many receives are posted beyond the
  /// credits: two grants for buffers, two for credits, a shutdown and a disconnect, and a margin.
  static constexpr std::uint32_t spare_receives = 8;

  struct Local {
    std::uint32_t send_entries, send_bytes;
    std::uint16_t credits;
    /// The receive buffer, offered one half at a time.
    Region ring;
    /// Where the peer writes its offers. The table of mappings follows it.
    std::span<Region, offer_slots> offers;
    std::uint32_t tables_key;
    std::span<const Mapping> mappings;
    /// A notice is a send of its own, after the write, as on iWARP.
    bool separate_notices;
  };

  explicit Flow(const Local& local);

  Hello hello() const;
  Result<> start(const Hello& peer);

  // From the device. The receive that a notice used must be posted again before the next `due`.
  /// Fails if the peer broke the protocol.
  Result<> received(Notice notice);
  void completed(Receipt receipt) { space_.give_back(receipt); }

  // Reading.
  std::uint32_t readable() const { return arrived_ - consumed_; }
  std::uint32_t read_offset() const { return consumed_ % local_.ring.length; }
  void consume(std::uint32_t bytes) { consumed_ += bytes; }
  /// The peer will send no more.
  bool peer_finished() const { return peer_finished_; }
  /// Nor will it read.
  bool peer_closed() const { return peer_closed_; }

  // Writing. Each returns nothing when the caller has to wait, and may cover less than was asked.
  bool writable() const { return has_room() && sent_ != limit_ && target_.length != 0; }
  std::optional<Write> data(std::size_t length);
  /// EINVAL if the peer has mapped nothing at `offset`.
  Result<std::optional<Write>> mapped_data(std::uint64_t offset, std::size_t length);
  /// A write of nothing, which fails if the peer is gone.
  std::optional<Write> probe();

  std::uint32_t peer_mapping_slots() const { return peer_mapping_slots_; }
  /// Sets an entry of the peer's table. `staging` is the send buffer.
  std::optional<Write> mapping(std::uint32_t slot, Mapping entry, MutableBytes staging);

  /// Queues a shutdown or a disconnect, behind all that was written.
  void end(Notice::Control how) { ending_ = how; }
  /// The next grant or control notice that is owed and has room.
  std::optional<Write> due(MutableBytes staging);
  /// Whether the peer's device has taken everything up to the last `end` or `probe`.
  bool settled() const { return !ending_ && space_.settled(); }

 private:
  std::uint32_t half() const { return local_.ring.length / 2; }
  std::uint32_t notice_entries() const { return local_.separate_notices ? 2 : 1; }
  bool has_room() const;
  std::uint32_t fitting(std::size_t length) const;
  void take_next_offer();
  Write write(Region target, std::optional<Notice> notice, bool must_report = false);
  template <class Entry>
  Write table_write(std::uint64_t address, const Entry& entry, std::optional<Notice> notice,
                    MutableBytes staging);

  Local local_;
  SendSpace space_;

  Region peer_tables_{};
  std::uint32_t peer_mapping_slots_ = 0;
  bool swap_bytes_ = false;

  /// What is left of the peer's buffer that is being filled.
  Region target_{};
  std::uint32_t next_slot_ = 1;
  /// The slots are read only after a grant, so that a half-written one is seldom even seen.
  bool offer_expected_ = false;
  std::uint16_t sent_ = 0, limit_ = 0;
  std::optional<Notice::Control> ending_;

  std::uint64_t offered_, arrived_ = 0, consumed_ = 0;
  std::uint16_t counted_ = 0, counted_at_grant_ = 0;
  bool peer_finished_ = false, peer_closed_ = false;
};

}  // namespace verbena::rsocket
