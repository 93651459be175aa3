#include "rdmacm/kernel/channel.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <span>

#include "rdmacm/kernel/device_file.h"
#include "rdmacm/kernel/translate.h"
#include "rdmacm/socket_address.h"

namespace verbena::rdmacm::kernel {
namespace {

using cma::Handle;

/// Kernels that do not report a device's index leave this in place.
constexpr auto no_device_index = static_cast<std::uint32_t>(cma::Route::no_index);

std::uint32_t milliseconds(Duration timeout) { return static_cast<std::uint32_t>(timeout / 1ms); }

// The commands from before AF_IB hold a sockaddr_in6, and the later ones a sockaddr_storage.
template <class Storage>
Result<Storage> stored_as(const sockaddr* address) {
  Storage storage{};
  if (address == nullptr) return storage;
  if (size_of(*address) > sizeof storage) return fail(EINVAL, "this kernel lacks AF_IB");
  std::memcpy(&storage, address, size_of(*address));
  return storage;
}

class KernelChannel final : public cma::Channel {
 public:
  explicit KernelChannel(DeviceFile file) : file_(std::move(file)) {}

  /// AF_IB came with the specific queries, and with commands that hold longer addresses.
  Result<bool> probe_af_ib() {
    const Result<Handle> id = create_id(nullptr, RDMA_PS_IB, IBV_QPT_RC);
    if (!id && id.error().code != EINVAL) return Failure{id.error()};
    if (!id) return false;
    const sockaddr_ib any{.sib_family = AF_IB,
                          .sib_sid = htobe64(RDMA_IB_IP_PS_TCP),
                          .sib_sid_mask = htobe64(RDMA_IB_IP_PS_MASK)};
    const bool bound = bind(*id, reinterpret_cast<const sockaddr&>(any)).has_value();
    TRY(destroy_id(*id));
    return bound;
  }
  void set_af_ib(bool supported) { af_ib_ = supported; }

  int fd() const override { return file_.fd(); }

  Result<> get_event(cma::Event& event) override {
    // Cancellation can strike after the kernel has counted the event as taken. The caller must
    // learn of it even then, or destroying its ID would wait for ever.
    struct Arrival {
      cma::Event& event;
      ucma_abi_event_resp answer{};
      ~Arrival() {
        if (answer.uid != 0) read_event(answer, event);
      }
    } arrival{event};
    return file_.get_event(arrival.answer);
  }

  Result<> write_event(Handle id, cma::EventType type, int status,
                       std::uint64_t argument) override {
    WriteEvent command{
        .id = raw(id), .event = raw(type), .status = static_cast<std::uint32_t>(status)};
    command.argument = argument;
    return unless_too_old(file_.send(write_event_command, command, "write an event"));
  }

  Result<Handle> create_id(cma::Owner owner, rdma_port_space space, ibv_qp_type qp_type) override {
    const bool datagram = space == RDMA_PS_IB ? qp_type == IBV_QPT_UD : space != RDMA_PS_TCP;
    ucma_abi_create_id_resp answer{};
    TRY(file_.ask(UCMA_CMD_CREATE_ID,
                  ucma_abi_create_id{.uid = to_uid(owner, datagram),
                                     .ps = static_cast<std::uint16_t>(space),
                                     .qp_type = static_cast<std::uint8_t>(qp_type)},
                  answer, "create an ID"));
    return Handle{answer.id};
  }

  Result<std::uint32_t> destroy_id(Handle id) override {
    return count_events(UCMA_CMD_DESTROY_ID, ucma_abi_destroy_id{.id = raw(id)}, "destroy the ID");
  }

  Result<std::uint32_t> migrate_id(Handle id, cma::Channel& from) override {
    const ucma_abi_migrate_id command{.id = raw(id), .fd = static_cast<std::uint32_t>(from.fd())};
    return count_events(UCMA_CMD_MIGRATE_ID, command, "migrate the ID");
  }

  Result<> set_option(Handle id, int level, int name, Bytes value) override {
    return file_.send(UCMA_CMD_SET_OPTION,
                      ucma_abi_set_option{.optval = reinterpret_cast<std::uintptr_t>(value.data()),
                                          .id = raw(id),
                                          .level = static_cast<std::uint32_t>(level),
                                          .optname = static_cast<std::uint32_t>(name),
                                          .optlen = static_cast<std::uint32_t>(value.size())},
                      "set the option");
  }

  Result<> bind(Handle id, const sockaddr& address) override {
    if (!af_ib_) {
      const ucma_abi_bind_ip command{.addr = TRY(stored_as<sockaddr_in6>(&address)), .id = raw(id)};
      return about(address, file_.send(UCMA_CMD_BIND_IP, command, "bind"));
    }
    const ucma_abi_bind command{.id = raw(id),
                                .addr_size = size_of(address),
                                .addr = TRY(stored_as<sockaddr_storage>(&address))};
    return about(address, file_.send(UCMA_CMD_BIND, command, "bind"));
  }

  Result<> listen(Handle id, int backlog) override {
    const ucma_abi_listen command{.id = raw(id), .backlog = static_cast<std::uint32_t>(backlog)};
    return file_.send(UCMA_CMD_LISTEN, command, "listen");
  }

  Result<> resolve_address(Handle id, const sockaddr* source, const sockaddr& destination,
                           Duration timeout) override {
    if (!af_ib_) {
      const ucma_abi_resolve_ip command{.src_addr = TRY(stored_as<sockaddr_in6>(source)),
                                        .dst_addr = TRY(stored_as<sockaddr_in6>(&destination)),
                                        .id = raw(id),
                                        .timeout_ms = milliseconds(timeout)};
      return about(destination, file_.send(UCMA_CMD_RESOLVE_IP, command, "resolve"));
    }
    const ucma_abi_resolve_addr command{
        .id = raw(id),
        .timeout_ms = milliseconds(timeout),
        .src_size = source != nullptr ? size_of(*source) : std::uint16_t{0},
        .dst_size = size_of(destination),
        .src_addr = TRY(stored_as<sockaddr_storage>(source)),
        .dst_addr = TRY(stored_as<sockaddr_storage>(&destination))};
    return about(destination, file_.send(UCMA_CMD_RESOLVE_ADDR, command, "resolve"));
  }

  Result<> resolve_route(Handle id, Duration timeout) override {
    const ucma_abi_resolve_route command{.id = raw(id), .timeout_ms = milliseconds(timeout)};
    return file_.send(UCMA_CMD_RESOLVE_ROUTE, command, "resolve the route");
  }

  Result<cma::Query> query(Handle id, cma::Query wanted, cma::Route& route) override {
    if (!af_ib_) {
      ucma_abi_query_route_resp answer{.ibdev_index = no_device_index};
      TRY(file_.ask(UCMA_CMD_QUERY_ROUTE, ucma_abi_query{.id = raw(id)}, answer, "tell the route"));
      read_route(answer, route);
      return cma::Query{.address = true, .gids = true, .paths = true};
    }
    if (wanted.address) read_addresses(TRY(query_ends(id, UCMA_QUERY_ADDR)), route);
    if (wanted.gids) read_gids(TRY(query_ends(id, UCMA_QUERY_GID)), route);
    if (wanted.paths) TRY(query_paths(id, route));
    return wanted;
  }

  Result<int> init_qp_attr(Handle id, ibv_qp_attr& attributes) override {
    ib_uverbs_qp_attr answer{};
    TRY(file_.ask(UCMA_CMD_INIT_QP_ATTR,
                  ucma_abi_init_qp_attr{.id = raw(id), .qp_state = attributes.qp_state}, answer,
                  "give the QP's attributes"));
    read_qp_attributes(answer, attributes);
    return static_cast<int>(answer.qp_attr_mask);
  }

  Result<> connect(Handle id, const rdma_conn_param& param, cma::Ece ece) override {
    const ucma_abi_connect command{
        .conn_param = to_kernel(param), .id = raw(id), .ece = {ece.vendor_id, ece.options}};
    return file_.send(UCMA_CMD_CONNECT, command, "connect");
  }

  Result<> accept(Handle id, cma::Owner owner, const rdma_conn_param& param,
                  cma::Ece ece) override {
    // An accepted UD ID has no further event with parameters.
    const ucma_abi_accept command{.uid = to_uid(owner, false),
                                  .conn_param = to_kernel(param),
                                  .id = raw(id),
                                  .ece = {ece.vendor_id, ece.options}};
    return file_.send(UCMA_CMD_ACCEPT, command, "accept");
  }

  Result<> establish(Handle id) override {
    return file_.send(UCMA_CMD_ACCEPT, ucma_abi_accept{.id = raw(id)}, "confirm the connection");
  }

  Result<> reject(Handle id, std::uint8_t reason, Bytes private_data) override {
    ucma_abi_reject command{.id = raw(id),
                            .private_data_len = static_cast<std::uint8_t>(private_data.size()),
                            .reason = reason};
    std::ranges::copy(private_data, command.private_data);
    return file_.send(UCMA_CMD_REJECT, command, "reject");
  }

  Result<> notify(Handle id, ibv_event_type event) override {
    return file_.send(UCMA_CMD_NOTIFY, ucma_abi_notify{.id = raw(id), .event = event},
                      "be notified");
  }

  Result<> disconnect(Handle id) override {
    return file_.send(UCMA_CMD_DISCONNECT, ucma_abi_disconnect{.id = raw(id)}, "disconnect");
  }

  Result<cma::JoinHandle> join(Handle id, cma::Owner owner, const sockaddr& group,
                               bool send_only) override {
    ucma_abi_create_id_resp answer{};
    if (af_ib_) {
      const ucma_abi_join_mcast command{
          .uid = to_uid(owner, true),
          .id = raw(id),
          .addr_size = size_of(group),
          .join_flags = static_cast<std::uint16_t>(send_only ? RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
                                                             : RDMA_MC_JOIN_FLAG_FULLMEMBER),
          .addr = TRY(stored_as<sockaddr_storage>(&group))};
      TRY(about(group, file_.ask(UCMA_CMD_JOIN_MCAST, command, answer, "join")));
    } else {
      const ucma_abi_join_ip_mcast command{
          .uid = to_uid(owner, true), .addr = TRY(stored_as<sockaddr_in6>(&group)), .id = raw(id)};
      TRY(about(group, file_.ask(UCMA_CMD_JOIN_IP_MCAST, command, answer, "join")));
    }
    return cma::JoinHandle{answer.id};
  }

  Result<std::uint32_t> leave(cma::JoinHandle join) override {
    return count_events(UCMA_CMD_LEAVE_MCAST, ucma_abi_destroy_id{.id = raw(join)}, "leave");
  }

  Result<> resolve_service(Handle id, std::optional<std::uint64_t> service_id,
                           std::string_view name) override {
    ResolveService command{.id = raw(id),
                           .service_id = service_id.value_or(0),
                           .flags = service_id ? ResolveService::by_id : ResolveService::by_name};
    if (!service_id) {
      if (name.size() >= command.name.size()) {
        return fail(EINVAL, "a service's name has at most {} bytes", command.name.size() - 1);
      }
      std::ranges::copy(name, command.name.begin());
    }
    return unless_too_old(file_.send(resolve_service_command, command, "look up the service"));
  }

  Result<std::vector<cma::ServiceRecord>> query_services(Handle id) override {
    // As many as the 16-bit length of an answer allows.
    struct Answer : ServiceList {
      std::array<ServiceEntry, (UINT16_MAX - sizeof(ServiceList)) / sizeof(ServiceEntry)> entries;
    };
    const auto answer = std::make_unique<Answer>();
    TRY(file_.ask(UCMA_CMD_QUERY, ucma_abi_query{.id = raw(id), .option = query_services_option},
                  *answer, "tell the services"));
    std::vector<cma::ServiceRecord> records;
    for (const ServiceEntry& entry : first(answer->entries, answer->count)) {
      records.push_back({entry.id, entry.gid, entry.pkey});
    }
    return records;
  }

 private:
  // The kernel counts every record that it has, and copies those that fit.
  template <class T, std::size_t room>
  static std::span<const T> first(const std::array<T, room>& records, std::size_t count) {
    return {records.data(), std::min(count, room)};
  }

  static Result<> about(const sockaddr& address, Result<> outcome) {
    if (!outcome) outcome.error().why.insert(0, to_string(to_address(address)) + ": ");
    return outcome;
  }

  Result<std::uint32_t> count_events(std::uint32_t code, auto command, const char* action) {
    std::uint32_t reported = 0;
    TRY(file_.ask(code, command, reported, action));
    return reported;
  }

  Result<ucma_abi_query_addr_resp> query_ends(Handle id, std::uint32_t option) {
    ucma_abi_query_addr_resp answer{.ibdev_index = no_device_index};
    TRY(file_.ask(UCMA_CMD_QUERY, ucma_abi_query{.id = raw(id), .option = option}, answer,
                  option == UCMA_QUERY_GID ? "tell the GIDs" : "tell the addresses"));
    return answer;
  }

  Result<> query_paths(Handle id, cma::Route& route) {
    struct {
      std::uint32_t count, reserved;
      std::array<ibv_path_data, cma::max_paths> paths;
      // The kernel leaves out a record that fits exactly.
      std::uint64_t slack;
    } answer{};
    static_assert(offsetof(decltype(answer), paths) == sizeof(ucma_abi_query_path_resp));
    TRY(file_.ask(UCMA_CMD_QUERY, ucma_abi_query{.id = raw(id), .option = UCMA_QUERY_PATH}, answer,
                  "tell the paths"));
    for (const ibv_path_data& path : first(answer.paths, answer.count)) {
      route.paths.push_back(read_path(path));
    }
    return {};
  }

  // An unknown command gives EINVAL, like a bad argument. A kernel that knows both new commands
  // answers one that names no ID with ENOENT.
  Result<> unless_too_old(Result<> outcome) {
    if (outcome || outcome.error().code != EINVAL) return outcome;
    const WriteEvent for_nobody{.id = UINT32_MAX, .event = raw(cma::EventType::user)};
    const Result<> probe = file_.send(write_event_command, for_nobody, "write an event");
    if (probe || probe.error().code != EINVAL) return outcome;
    return fail(EOPNOTSUPP, "this call needs Linux 6.18 or later");
  }

  DeviceFile file_;
  bool af_ib_ = true;
};

class KernelBackend final : public cma::Backend {
 public:
  Result<std::unique_ptr<cma::Channel>> create_channel() override {
    auto channel = std::make_unique<KernelChannel>(TRY(DeviceFile::open()));
    if (af_ib_ == Support::unknown)
      af_ib_ = TRY(channel->probe_af_ib()) ? Support::yes : Support::no;
    channel->set_af_ib(af_ib_ == Support::yes);
    return channel;
  }

  bool has_af_ib() {
    if (af_ib_ == Support::unknown) std::ignore = create_channel();
    return af_ib_ == Support::yes;
  }

 private:
  enum class Support { unknown, no, yes };
  std::atomic<Support> af_ib_ = Support::unknown;
};

KernelBackend& the_backend() {
  static constinit KernelBackend instance;
  return instance;
}

}  // namespace

cma::Backend& backend() { return the_backend(); }

bool has_af_ib() { return the_backend().has_af_ib(); }

}  // namespace verbena::rdmacm::kernel
