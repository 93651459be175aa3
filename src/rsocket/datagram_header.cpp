#include "rsocket/datagram_header.h"

namespace verbena::rsocket {
namespace {

using wire::rsocket::address_length;
using wire::rsocket::introduction_length;
using wire::rsocket::Origin;
using wire::rsocket::origin_length;

std::uint8_t ip_version_of(const Gid& address) { return address.is_ipv4() ? 4 : 6; }

template <class Header>
std::size_t write_with_address(const Header& header, const Gid& address, MutableBytes out) {
  const MutableBytes whole = out.first(header.length);
  std::ranges::fill(whole, 0);
  wire::encode_over_zeros(header, whole.data());
  const std::size_t length = address_length(header.ip_version);
  std::ranges::copy(Bytes{address.bytes}.last(length), whole.last(length).begin());
  return header.length;
}

template <class Header>
std::optional<Header> whole_header(Bytes datagram, auto length_for) {
  const auto header = wire::decode<Header>(datagram);
  const bool valid = header && (header->ip_version == 4 || header->ip_version == 6) &&
                     header->length == length_for(header->ip_version) &&
                     header->length <= datagram.size();
  return valid ? header : std::nullopt;
}

}  // namespace

std::size_t write_introduction(Introduction::Kind kind, Qpn qpn, const Gid& sender,
                               MutableBytes out) {
  const std::uint8_t version = ip_version_of(sender);
  return write_with_address(
      Introduction{
          .ip_version = version, .kind = kind, .length = introduction_length(version), .qpn = qpn},
      sender, out);
}

std::size_t write_origin(const cma::Address& sender, MutableBytes out) {
  const std::uint8_t version = ip_version_of(sender.host);
  return write_with_address(Origin{version, origin_length(version), sender.port}, sender.host, out);
}

std::optional<Introduction> take_introduction(Bytes& datagram) {
  const auto header = whole_header<Introduction>(datagram, introduction_length);
  if (!header || header->tag != Introduction::expected_tag) return std::nullopt;
  datagram = datagram.subspan(header->length);
  return header;
}

std::optional<cma::Address> take_origin(Bytes& datagram) {
  const auto header = whole_header<Origin>(datagram, origin_length);
  if (!header) return std::nullopt;
  const Bytes address = datagram.first(header->length).last(address_length(header->ip_version));
  Gid host = Gid::from_ipv4(0);
  std::ranges::copy(address, host.bytes.end() - address.size());
  datagram = datagram.subspan(header->length);
  return cma::Address::ip(host, header->port);
}

std::size_t largest_payload(const Gid& sender) {
  return wire::rsocket::datagram_size - origin_length(ip_version_of(sender));
}

}  // namespace verbena::rsocket
