#pragma once

#include "rsocket/backlog.h"
#include "rsocket/socket.h"

namespace verbena::rsocket {

/// A SOCK_STREAM rsocket. Its number is the descriptor of its own CM event channel.
class StreamSocket final : public Socket {
 public:
  static Result<std::shared_ptr<Socket>> open(int domain, int type);

  StreamSocket(CmChannel channel, Connection connection, int domain, int type, Options options);

  Result<> bind(const SocketAddress& address) override;
  Result<> listen(int backlog);
  /// The new socket is already in the process's table.
  Result<std::shared_ptr<StreamSocket>> accept();
  Result<> connect(const SocketAddress& address) override;
  Result<> shut_down(bool reading, bool writing) override;

  Result<std::size_t> send(Cursor& from, int flags, const SocketAddress* to) override;
  Result<Received> receive(Cursor& into, int flags) override;
  Result<SocketAddress> local_address() override;
  Result<SocketAddress> peer_address() override;

  Result<> map(MutableBytes buffer, std::optional<std::uint64_t> offset);
  Result<> unmap(MutableBytes buffer);
  /// To the stream, or at an offset of the peer's mappings.
  Result<std::size_t> write(Cursor& from, int flags, std::optional<std::uint64_t> offset);

  void serve() override;
  void finish(Ending why, Time limit) override;

 private:
  enum class State { idle, listening, connecting, connected, failed };

  bool advance() override;
  short events() override;
  int request_signal() override;
  void release() override;
  bool sizes_fixed() const override;
  Result<> apply_option(OptionName option, Bytes value, Result<> stored) override;
  Result<OptionValue> report_option(OptionName option, Result<OptionValue> stored) override;

  rdma_cm_id& id() const { return *connection_.id; }
  /// Fails as a transfer must in any other state.
  Result<Stream*> connected_stream();
  std::optional<Error> take_error();

  Result<> bind_id(const SocketAddress& address);
  Result<> apply_id_options();
  Result<> start_connecting(const SocketAddress& address);
  void handle_events();
  Result<> continue_connecting(const CmEvent& event);
  Result<> request_connection();
  Result<> become_connected();
  Result<> schedule_probes();
  void stop_listening();
  bool settled() const;

  CmChannel channel_;
  Connection connection_;
  std::unique_ptr<Backlog> backlog_;
  State state_ = State::idle;
  /// As the program gave it, to bind again after a connection attempt has failed.
  std::optional<SocketAddress> bound_;
  std::optional<Error> connect_error_;
  bool outcome_unreported_ = false;
  Fd probe_timer_;
};

}  // namespace verbena::rsocket
