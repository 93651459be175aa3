#include "acm/simulator.h"

#include <fcntl.h>
#include <infiniband/umad.h>

namespace verbena::acm {

Simulator::Simulator(UmadPort& umad, Guid port_guid)
    : port_guid_(port_guid), agent_(umad, Random::from_system(), {.window = 64}) {}

bool Simulator::claim_reports(const std::string& device, unsigned port) {
  std::array<char, 256> path{};
  // The descriptor is not a real one, and is held until the process ends.
  return umad_get_issm_path(device.c_str(), port, path.data(), path.size()) == 0 &&
         open(path.data(), O_RDONLY | O_NONBLOCK | O_CLOEXEC) >= 0;
}

void Simulator::read_port(Lid lid, Time now, Done done) {
  constexpr mad::Patience patience{.timeout = 1s, .retries = 4};
  auto read_pkeys = [=, this, done = std::move(done)](const auto& info, Time time) {
    if (!info) return done(Failure{info.error()}, time);
    ask(lid, wire::SmpAttribute::pkey_table, patience, time,
        [done, port = wire::decode_at<wire::PortInfo>(*info)](const auto& block, Time end) {
          if (!block) return done(Failure{block.error()}, end);
          PortAttributes attributes;
          attributes.info = port;
          for (std::size_t i = 0; i < wire::pkeys_per_block; ++i)
            attributes.pkeys.push_back(wire::decode_at<wire::PkeyEntry>(*block + 2 * i).pkey);
          done(std::move(attributes), end);
        });
  };
  ask(lid, wire::SmpAttribute::port_info, patience, now, std::move(read_pkeys));
}

void Simulator::find_port(Lid lid, Time now, sa::PortFound found) {
  ask(lid, wire::SmpAttribute::node_info, {.timeout = 500ms}, now,
      [found = std::move(found)](const auto& info, Time time) {
        if (!info) return found(Failure{info.error()}, time);
        found(wire::decode_at<wire::NodeInfo>(*info).port_guid, time);
      });
}

void Simulator::cancel_finds(Time now) {
  for (auto next = queries_.begin(); next != queries_.end();) {
    Query& query = *next++;
    if (query.attribute == wire::SmpAttribute::node_info)
      finish(query, fail(ECANCELED, "the port is closing"), now);
  }
}

void Simulator::ask(Lid lid, wire::SmpAttribute attribute, mad::Patience patience, Time now,
                    Handler handler) {
  const wire::MadHeader header{.mad_class = lid == wire::permissive_lid ? wire::directed_route_class
                                                                        : wire::lid_routed_class,
                               .class_version = wire::smp_class_version,
                               .method = wire::Method::get,
                               .attribute = raw(attribute)};
  Query& query = queries_.emplace_back(attribute, std::move(handler));
  query.place = std::prev(queries_.end());
  query.send = agent_.allocate({.remote_lid = lid}, wire::make_mad(header, wire::SmpRoute{}),
                               patience, *this, &query);
  agent_.post(*query.send, now);
}

void Simulator::finish(Query& query, const Result<const std::uint8_t*>& result, Time now) {
  const Handler handler = std::move(query.handler);
  queries_.erase(query.place);
  handler(result, now);
}

void Simulator::on_response(mad::Send& send, const mad::Address& /*from*/, Bytes response,
                            Time now) {
  Query& query = *send.context<Query>();
  const auto header = wire::decode_at<wire::MadHeader>(response.data());
  if ((header.status & ~wire::smp_returning) != 0)
    return finish(query, fail(EINVAL, "a port answered with status {:#x}", header.status), now);
  finish(query, response.data() + wire::smp_data_offset, now);
}

void Simulator::on_timeout(mad::Send& send, Time now) {
  finish(*send.context<Query>(), fail(ETIMEDOUT, "LID {} does not answer", raw(send.to.remote_lid)),
         now);
}

void Simulator::receive(const mad::Address& from, Bytes mad, Time now) {
  if (mad.size() != wire::mad_size || agent_.receive(from, mad, now)) return;
  auto header = wire::decode_at<wire::MadHeader>(mad.data());
  if (header.attribute != raw(wire::SmpAttribute::sm_info)) return;
  wire::Mad answer;
  std::ranges::copy(mad, answer.begin());
  header.method = wire::Method::get_response;
  header.status = header.mad_class == wire::directed_route_class ? wire::smp_returning : 0;
  wire::encode_at(header, answer.data());
  wire::encode_at(wire::SmInfo{port_guid_}, &answer[wire::smp_data_offset]);
  agent_.send_once(from, answer);
}

}  // namespace verbena::acm
