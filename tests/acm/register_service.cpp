// register_service NAME ID: registers a service of this port with the SA, and leaves it there.
// No installed tool does that.

#include <infiniband/umad.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "wire/sa.h"

int main(int argc, char** argv) {
  using namespace verbena;
  umad_port_t port{};
  if (argc != 3 || umad_get_port(nullptr, 0, &port) < 0) return 2;
  const int fd = umad_open_port(port.ca_name, port.portnum);
  const int agent = umad_register(fd, raw(wire::MadClass::sa), wire::sa_class_version, 1, nullptr);

  namespace component = wire::service_component;
  const wire::Mad request = wire::make_sa_mad(
      wire::Method::set, wire::SaAttribute::service_record,
      component::id | component::gid | component::pkey | component::name,
      wire::ServiceRecord{
          .id = std::strtoull(argv[2], nullptr, 0),
          .gid = wire::make_gid(be64toh(port.gid_prefix), Guid{be64toh(port.port_guid)}),
          .pkey = default_pkey,
          .lease = UINT32_MAX,
          .name = wire::to_name(argv[1])});
  alignas(std::uint64_t) std::array<std::uint8_t, sizeof(ib_user_mad) + wire::mad_size> buffer{};
  auto* mad = static_cast<std::uint8_t*>(umad_get_mad(buffer.data()));
  std::memcpy(mad, request.data(), request.size());
  umad_set_addr(buffer.data(), static_cast<int>(port.sm_lid), raw(management_qpn), 0,
                static_cast<int>(management_qkey));
  umad_release_port(&port);

  constexpr int patience_ms = 30'000;
  int length = wire::mad_size;
  if (umad_send(fd, agent, buffer.data(), length, patience_ms, 0) < 0 ||
      umad_recv(fd, buffer.data(), &length, patience_ms) < 0) {
    std::perror("register_service");
    return 1;
  }
  const unsigned status = wire::decode_at<wire::MadHeader>(mad).status;
  std::printf("status %#x\n", status);
  return status == 0 ? 0 : 1;
}
