#include "acm/simulator.h"

#include <fcntl.h>
#include <infiniband/umad.h>

namespace verbena::acm {

Simulator::Simulator(UmadPort& umad, Guid port_guid)
    : port_guid_(port_guid), agent_(umad, Random::from_system(), {.window = 16}) {}

bool Simulator::claim_reports(const std::string& device, unsigned port) {
  std::array<char, 256> path{};
  // The descriptor is not a real one, and is held until the process ends.
  return umad_get_issm_path(device.c_str(), port, path.data(), path.size()) == 0 &&
         open(path.data(), O_RDONLY | O_NONBLOCK | O_CLOEXEC) >= 0;
}

void Simulator::read_port(Lid lid, Time now, Done done) {
  ask(readings_.emplace_back(nullptr, PortAttributes{}, std::move(done)), lid,
      wire::SmpAttribute::port_info, now);
}

void Simulator::ask(Reading& reading, Lid lid, wire::SmpAttribute attribute, Time now) {
  const wire::MadHeader header{.mad_class = lid == wire::permissive_lid ? wire::directed_route_class
                                                                        : wire::lid_routed_class,
                               .class_version = wire::smp_class_version,
                               .method = wire::Method::get,
                               .attribute = raw(attribute)};
  reading.send = agent_.allocate({.remote_lid = lid}, wire::make_mad(header, wire::SmpRoute{}),
                                 {.timeout = 1s, .retries = 4}, *this, &reading);
  agent_.post(*reading.send, now);
}

void Simulator::finish(Reading& reading, Result<PortAttributes> result, Time now) {
  const Done done = std::move(reading.done);
  readings_.remove_if([&](const Reading& other) { return &other == &reading; });
  done(std::move(result), now);
}

void Simulator::on_response(mad::Send& send, const mad::Address& /*from*/, Bytes response,
                            Time now) {
  Reading& reading = *send.context<Reading>();
  const auto header = wire::decode_at<wire::MadHeader>(response.data());
  if ((header.status & ~wire::smp_returning) != 0) {
    return finish(reading, fail(EINVAL, "a port answered with status {:#x}", header.status), now);
  }
  const std::uint8_t* data = response.data() + wire::smp_data_offset;
  if (header.attribute == raw(wire::SmpAttribute::port_info)) {
    reading.attributes.info = wire::decode_at<wire::PortInfo>(data);
    return ask(reading, send.to.remote_lid, wire::SmpAttribute::pkey_table, now);
  }
  for (std::size_t i = 0; i < wire::pkeys_per_block; ++i) {
    reading.attributes.pkeys.push_back(wire::decode_at<wire::PkeyEntry>(data + 2 * i).pkey);
  }
  finish(reading, reading.attributes, now);
}

void Simulator::on_timeout(mad::Send& send, Time now) {
  finish(*send.context<Reading>(),
         fail(ETIMEDOUT, "LID {} does not answer", raw(send.to.remote_lid)), now);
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
