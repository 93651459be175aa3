#include "paths/client.h"

#include "base/clock.h"
#include "base/trace.h"
#include "paths/connection.h"
#include "paths/table.h"

namespace verbena::paths {
namespace {

using wire::AcmEntry;
using wire::AcmMessage;
using wire::AcmOperation;
using wire::AcmStatus;

constexpr Duration look_again_after = 1s;
constexpr Duration avoid_stuck_daemon_for = 5s;

Failure refusal(AcmStatus status) {
  switch (status) {
    case AcmStatus::no_memory: return fail(ENOMEM, "the path daemon is out of resources");
    case AcmStatus::no_data: return fail(ENODATA, "the subnet has no such destination");
    case AcmStatus::timed_out: return fail(ETIMEDOUT, "nobody on the subnet answered the daemon");
    case AcmStatus::bad_source:
      return fail(EADDRNOTAVAIL, "no active port of the path daemon has that source or partition");
    default: return fail(EINVAL, "the path daemon refused the request with status {}", raw(status));
  }
}

void trace_answer(const sa::Answer& answer) {
  const wire::PathRecord& path = answer.paths.front();
  VERBENA_TRACE(trace::Topic::path, "path to {}: LID {} to {}, SL {}, from the {}",
                to_string(path.dgid), raw(path.slid), raw(path.dlid), path.sl,
                describe(answer.origin));
}

}  // namespace

struct Client::Exchange : Reply {
  Fd connection;
};

Client::Client(Files files) : files_(std::move(files)) {}

Client::~Client() {
  for (const TableReader* table = table_; table != nullptr;) {
    delete std::exchange(table, table->predecessor);
  }
}

Client& Client::system() {
  static Client& client = *new Client{Files::from_environment()};
  return client;
}

const TableReader* Client::live_table() {
  const Time time = coarse_now();
  const TableReader* table = table_.load(std::memory_order_acquire);
  if (table != nullptr && table->is_live(time)) [[likely]]
    return table;
  if (time < next_open_.load()) return nullptr;
  next_open_ = time + look_again_after;
  auto opened = TableReader::open(files_.table());
  if (!opened) return nullptr;
  (*opened)->predecessor = table;
  if (!table_.compare_exchange_strong(table, opened->get())) return table;
  if (table != nullptr) table->let_go_of_file();
  return opened->release();
}

std::optional<sa::Answer> Client::find(const sa::PathKey& key) {
  const TableReader* table = live_table();
  if (table == nullptr) return std::nullopt;
  sa::Answer answer{table->find(key), sa::Origin::shared_table};
  if (answer.paths.empty()) return std::nullopt;
  trace_answer(answer);
  return answer;
}

Result<sa::Answer> Client::resolve(const sa::PathKey& key, Duration patience) {
  if (auto hit = find(key)) return *hit;
  auto request = AcmMessage::request(AcmOperation::resolve);
  request.add(AcmEntry::of(key.query(), wire::acm_flag::all_paths));
  sa::Answer answer = TRY(ask(request, patience));
  // A stock daemon leaves it out.
  for (wire::PathRecord& path : answer.paths) path.service_id = key.service_id;
  return answer;
}

Result<Route> Client::resolve(const wire::AcmAddress& source, const wire::AcmAddress& destination,
                              Duration patience, bool no_delay) {
  const bool has_source = source.type != wire::AcmType::none;
  const TableReader* table = live_table();
  if (table != nullptr && destination.is_ip() && (source.is_ip() || !has_source)) {
    const auto ends = table->find(source.ip(), destination.ip());
    const auto hit =
        ends ? find({ends->destination, ends->source, 0, {}, ends->pkey}) : std::nullopt;
    if (hit) {
      const bool chosen = !has_source && !ends->source_ip.is_zero();
      return Route{*hit, chosen ? wire::AcmAddress::from_ip(ends->source_ip) : wire::AcmAddress{}};
    }
  }
  auto request = AcmMessage::request(AcmOperation::resolve);
  if (has_source) request.add(AcmEntry::of(source, wire::acm_flag::source));
  std::uint32_t flags = wire::acm_flag::destination | wire::acm_flag::all_paths;
  if (no_delay) flags |= wire::acm_flag::no_delay;
  request.add(AcmEntry::of(destination, flags));
  return ask(request, patience);
}

Result<Client::Exchange> Client::exchange(Bytes request, Duration patience) {
  // A daemon that keeps its lease is only waiting for the subnet, which a patient caller can bear.
  if (coarse_now() < next_connect_.load() && (patience < 1s || live_table() == nullptr)) {
    return fail(ETIMEDOUT, "the path daemon did not answer a moment ago");
  }
  const Time deadline = now() + patience;
  auto result = [&]() -> Result<Exchange> {
    Fd connection = TRY(connect_to_daemon(files_, deadline));
    return Exchange{TRY(round_trip(connection, request, deadline)), std::move(connection)};
  }();
  if (!result && result.error().code == ETIMEDOUT) {
    next_connect_ = coarse_now() + avoid_stuck_daemon_for;
  }
  if (result && result->header.status != AcmStatus::success) return refusal(result->header.status);
  return result;
}

Result<Route> Client::ask(const AcmMessage& request, Duration patience) {
  const Exchange reply = TRY(exchange(request.bytes(), patience));
  Route route;
  route.origin = static_cast<sa::Origin>(reply.header.data[0]);
  AcmEntry entry;
  for (Bytes rest = reply.body; rest.size() >= sizeof entry; rest = rest.subspan(sizeof entry)) {
    std::memcpy(&entry, rest.data(), sizeof entry);
    if (entry.type != wire::AcmType::path) {
      route.source = entry.address();
    } else if (route.paths.size() < sa::max_paths) {
      route.paths.push_back(entry.path());
    }
  }
  if (route.paths.empty()) return fail(EPROTO, "the path daemon's answer holds no path");
  trace_answer(route);
  return route;
}

Result<Client::Exchange> Client::extension(AcmOperation operation, Bytes body, Duration patience) {
  auto request = AcmMessage::request(operation);
  std::copy(body.begin(), body.end(), reinterpret_cast<std::uint8_t*>(request.slots.data()));
  request.header.set_length(sizeof request.header + body.size());
  auto reply = exchange(request.bytes(), patience);
  if (!reply && reply.error().code == ECONNRESET) {
    return fail(
        EOPNOTSUPP,
        "the path daemon hung up: it has ended, or is a stock ibacm, which lacks this request");
  }
  return reply;
}

void Client::report_failure(const wire::PathRecord& path) {
  // Waiting for the answer keeps an immediate retry from finding the same path.
  if (live_table() != nullptr)
    std::ignore = extension(AcmOperation::path_failed, wire::encode(path), 100ms);
}

Result<std::vector<wire::ServiceRecord>> Client::services(std::string_view name) {
  if (name.size() > sizeof(wire::Name))
    return fail(EINVAL, "a service's name has at most 64 bytes");
  const Exchange reply =
      TRY(extension(AcmOperation::services, bytes_of(wire::to_name(name)), full_patience));
  std::vector<wire::ServiceRecord> records;
  for (Bytes rest = reply.body; const auto record = wire::decode<wire::ServiceRecord>(rest);
       rest = rest.subspan(wire::size_of<wire::ServiceRecord>)) {
    records.push_back(*record);
  }
  return records;
}

Result<Statistics> Client::statistics() {
  const Exchange reply = TRY(extension(AcmOperation::statistics, {}, full_patience));
  return Statistics::decode(reply.body);
}

Result<Gid> Client::locate(const wire::AcmAddress& address) {
  const auto reply =
      extension(AcmOperation::locate, bytes_of(AcmEntry::of(address, 0)), full_patience);
  if (!reply && reply.error().code == ENODATA) {
    return fail(ENODATA, "the path daemon's hosts file does not list {}", to_string(address));
  }
  if (!reply) return Failure{reply.error()};
  if (reply->body.size() != sizeof(Gid)) return fail(EPROTO, "the path daemon's answer is no GID");
  return Gid::from_bytes(reply->body.data());
}

Result<Host> Client::host(std::string_view name) {
  const auto reply = extension(AcmOperation::host, bytes_of(wire::to_name(name)), full_patience);
  if (reply) return Host::decode(reply->body);
  switch (reply.error().code) {
    case ENODATA: return fail(ENODATA, "the simulated subnet has no host '{}'", name);
    case EADDRNOTAVAIL: return fail(EOPNOTSUPP, "the path daemon has no active port on ibsim");
    default: return Failure{reply.error()};
  }
}

Result<Membership> Client::join(const wire::McMemberRecord& record, std::uint64_t components) {
  auto reply =
      extension(AcmOperation::join, wire::encode(wire::AcmJoin{record, components}), full_patience);
  if (!reply && reply.error().code == EINVAL) {
    return fail(EINVAL, "the SA refused to join {} to {}", to_string(record.port_gid),
                to_string(record.mgid));
  }
  if (!reply) return Failure{reply.error()};
  const auto joined = wire::decode<wire::AcmJoin>(reply->body);
  if (!joined) return fail(EPROTO, "the path daemon's answer to a join is too short");
  return Membership{joined->record, std::move(reply->connection)};
}

}  // namespace verbena::paths
