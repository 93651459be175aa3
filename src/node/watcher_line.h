#pragma once

// The line between a process and its node's watcher, which holds the node's UDP sockets.

#include <string>
#include <vector>

#include "base/fd.h"
#include "mad/address.h"
#include "net/interfaces.h"
#include "net/receive_batch.h"
#include "node/member.h"
#include "wire/mad.h"

namespace verbena::node {

/// The watcher's program, which lies beside the preloaded libraries.
inline constexpr std::string_view watcher_program = "verbena-watcher";

/// The abstract socket on which the watcher of this process's node listens.
std::string watcher_socket_name();

/// One message on the line. A packet, or the words of a refusal, may follow it.
struct Note {
  enum class Kind : std::uint32_t {
    /// With the descriptor of the member's ledger.
    enrol,
    /// With a pidfd: keep this line's ports open until that process ends, even if the line closes.
    lease,
    /// `member` is exiting: close its connections now. The same note is the answer.
    leave,
    open_port,
    close_port,
    /// Answers `open_port`. A member gets the descriptor of its own socket with it.
    port_opened,
    port_refused,
    /// A sound packet, from `origin`, that arrived at the wrong socket.
    packet,
    /// A MAD, from `sender`, that did so or that the watcher had to route.
    mad,
  };
  static constexpr std::uint32_t current_version = 1;

  std::uint32_t version = current_version;
  Kind kind{};
  int error = 0;
  Member member;
  net::LocalAddress address;
  net::Origin origin;
  mad::Address sender;
};

class WatcherLine {
 public:
  /// The tail is valid until the next `receive`.
  struct Incoming {
    Note note;
    Bytes tail;
    Fd descriptor;
  };
  struct Port {
    net::LocalAddress address;
    Fd socket;
  };
  /// What to say first: `enrol` or `lease`.
  struct Greeting {
    Note note;
    int descriptor = -1;
  };
  struct Attachment;

  WatcherLine() = default;
  explicit WatcherLine(Fd socket);

  /// Connects to the watcher, starting it from `folder` if there is none, and opens the port on
  /// every exposed address. It waits for the answers.
  static Result<Attachment> attach(std::string_view folder, const Greeting& greeting,
                                   const net::Interfaces& interfaces);

  /// Waits a moment for the watcher to close the member's connections.
  static void take_leave(Member member);

  /// Fails with EAGAIN when the line is full, and EPIPE when the other end has gone.
  Result<> send(const Note& note, Bytes tail = {}, int descriptor = -1) const;
  /// Fails with EAGAIN when nothing has come, and EPIPE when the other end has gone.
  Result<Incoming> receive();

  int descriptor() const { return socket_.get(); }
  /// Async-signal-safe.
  void close() { socket_ = {}; }

 private:
  Result<Incoming> await();

  Fd socket_;
  std::vector<std::uint8_t> buffer_;
};

struct WatcherLine::Attachment {
  WatcherLine line;
  std::vector<Port> ports;
};

/// The MAD that a `mad` carries.
wire::Mad mad_in(const WatcherLine::Incoming& incoming);
/// The error that a `port_refused` carries.
Error refusal_in(const WatcherLine::Incoming& incoming);

}  // namespace verbena::node
