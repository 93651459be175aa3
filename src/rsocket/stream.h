#pragma once

#include <vector>

#include "rsocket/cursor.h"
#include "rsocket/flow.h"
#include "rsocket/rdma.h"

namespace verbena::rsocket {

/// The data path of one connection: it carries out what its Flow decides on an RC QP. It never
/// blocks, and its owner locks it.
class Stream {
 public:
  /// `id` has a route, and outlives the stream.
  static Result<std::unique_ptr<Stream>> create(rdma_cm_id& id, Sizes sizes);

  Stream(rdma_cm_id& id, const Sizes& sizes, Buffer outgoing, Buffer incoming, Queues queues);

  const Sizes& sizes() const { return sizes_; }
  Hello hello() const { return flow_.hello(); }
  Result<> start(const Hello& peer) { return flow_.start(peer); }

  /// Takes in completions and sends what is owed. Returns whether there were any.
  bool advance();
  int request_signal();
  short events() const;
  /// The connection manager has reported the end.
  void disconnected();
  /// Tells the connection manager that this side is done.
  void hang_up();

  std::size_t readable() const { return flow_.readable(); }
  /// Nothing more will arrive.
  bool at_end() const { return ended_ || read_shut_ || flow_.peer_finished(); }
  std::size_t read(Cursor& into, bool peek);

  /// Writes what there is room for, to the stream or at an offset of the peer's mappings.
  Result<std::size_t> write(Cursor& from, std::optional<std::uint64_t> offset);
  void probe();

  /// A buffer with no offset is only registered.
  Result<> map(MutableBytes buffer, std::optional<std::uint64_t> offset);
  Result<> unmap(MutableBytes buffer);

  void shut_down(bool reading, bool writing);
  /// Whether there is nothing left to wait for after `shut_down`.
  bool settled() const { return ended_ || flow_.settled(); }

  /// Why the connection broke, once.
  std::optional<Error> take_error() { return std::exchange(error_, std::nullopt); }

 private:
  struct Mapped {
    Registration registration;
    std::uint64_t offset = 0;
  };

  Flow::Local local_side() const;
  void complete(const ibv_wc& completion);
  Result<> post_receives();
  void post(const Write& write);
  void send_owed();
  void break_off(Error why);

  rdma_cm_id& id_;
  const Sizes sizes_;
  Buffer outgoing_;
  /// The receive ring, the tables that the peer writes, and the notices that arrive as sends.
  Buffer incoming_;
  /// By slot in the peer's table.
  std::vector<Mapped> mapped_;
  std::vector<Mapped> only_registered_;
  /// Destroyed before the memory that the QP uses.
  Queues queues_;
  Flow flow_;

  /// Slots that changed. No data is written until the peer has them.
  std::vector<std::uint32_t> unannounced_;
  std::uint32_t receives_to_post_, next_receive_ = 0;
  bool read_shut_ = false, write_shut_ = false, hung_up_ = false;
  /// Nothing more can be sent or received.
  bool ended_ = false;
  std::optional<Error> error_;
};

/// A connection, from the moment that it has an ID.
struct Connection {
  CmId id;
  std::unique_ptr<Stream> stream;
};

}  // namespace verbena::rsocket
