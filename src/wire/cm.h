#pragma once

// The eleven messages of the InfiniBand communication manager. Each is the body of one MAD.
// "Local" and "remote" are as the sender sees them, and timeouts are exponents for `ib_timeout`.

#include "wire/cm_codes.h"
#include "wire/mad.h"

namespace verbena::wire {

inline constexpr std::uint8_t cm_class_version = 2;

/// Names one end of a connection, or one SIDR request. Zero is "not known yet".
enum class CommId : std::uint32_t {};

enum class CmAttribute : std::uint16_t {
  req = 0x10,
  mra,
  rej,
  rep,
  rtu,
  dreq,
  drep,
  sidr_req,
  sidr_rep,
  lap,
  apr,
};

enum class CmTransport : std::uint8_t { rc, uc, rd, extended };
/// The only extended transport.
inline constexpr std::uint8_t extended_transport_xrc = 1;

/// The message that an MRA or a REJ answers. For an MRA, `other` is a LAP.
enum class Answered : std::uint8_t { req, rep, other };

enum class Failover : std::uint8_t { accepted, unsupported, rejected };

/// Enhanced connection establishment. As in Linux, the vendor takes reserved bytes of the REQ, REP
/// or SIDR_REP, and the options are the MAD header's attribute modifier.
struct Ece {
  std::uint32_t vendor_id = 0;
  std::uint32_t options = 0;
  bool operator==(const Ece&) const = default;
};

template <std::size_t Size>
using Octets = std::array<std::uint8_t, Size>;
using AdditionalInfo = Octets<72>;

/// The primary or the alternate path of a REQ.
struct CmPath {
  Lid local_lid, remote_lid;
  Gid local_gid, remote_gid;
  std::uint32_t flow_label;
  std::uint8_t rate, traffic_class, hop_limit, sl;
  bool subnet_local;
  std::uint8_t ack_timeout;
  bool operator==(const CmPath&) const = default;
};

struct Req {
  static constexpr CmAttribute attribute = CmAttribute::req;
  CommId local_id;
  std::uint32_t vendor_id;
  std::uint64_t service_id;
  Guid ca_guid;
  std::uint32_t qkey;
  Qpn qpn;
  std::uint8_t responder_resources, initiator_depth;
  std::uint32_t local_eecn, remote_eecn;
  std::uint8_t remote_response_timeout, local_response_timeout, max_cm_retries;
  CmTransport transport;
  std::uint8_t extended_transport;
  bool flow_control, rdc_exists, srq;
  Psn starting_psn;
  std::uint8_t retry_count, rnr_retry_count, mtu;
  Pkey pkey;
  CmPath primary, alternate;
  Octets<92> private_data;
  bool operator==(const Req&) const = default;
};

struct Mra {
  static constexpr CmAttribute attribute = CmAttribute::mra;
  CommId local_id, remote_id;
  Answered answered;
  std::uint8_t service_timeout;
  Octets<222> private_data;
  bool operator==(const Mra&) const = default;
};

struct Rej {
  static constexpr CmAttribute attribute = CmAttribute::rej;
  CommId local_id, remote_id;
  Answered answered;
  std::uint8_t info_length;
  RejectReason reason;
  AdditionalInfo info;
  Octets<148> private_data;
  bool operator==(const Rej&) const = default;
};

struct Rep {
  static constexpr CmAttribute attribute = CmAttribute::rep;
  CommId local_id, remote_id;
  std::uint32_t qkey;
  Qpn qpn;
  std::uint32_t eecn;
  Psn starting_psn;
  std::uint8_t vendor_high, vendor_middle, vendor_low;
  std::uint8_t responder_resources, initiator_depth, target_ack_delay;
  Failover failover;
  bool flow_control, srq;
  std::uint8_t rnr_retry_count;
  Guid ca_guid;
  Octets<196> private_data;
  bool operator==(const Rep&) const = default;

  std::uint32_t vendor_id() const { return vendor_high << 16 | vendor_middle << 8 | vendor_low; }
  void set_vendor_id(std::uint32_t id) {
    vendor_high = id >> 16;
    vendor_middle = id >> 8;
    vendor_low = id;
  }
};

struct Rtu {
  static constexpr CmAttribute attribute = CmAttribute::rtu;
  CommId local_id, remote_id;
  Octets<224> private_data;
  bool operator==(const Rtu&) const = default;
};

struct Dreq {
  static constexpr CmAttribute attribute = CmAttribute::dreq;
  CommId local_id, remote_id;
  Qpn remote_qpn;
  Octets<220> private_data;
  bool operator==(const Dreq&) const = default;
};

struct Drep {
  static constexpr CmAttribute attribute = CmAttribute::drep;
  CommId local_id, remote_id;
  Octets<224> private_data;
  bool operator==(const Drep&) const = default;
};

struct Lap {
  static constexpr CmAttribute attribute = CmAttribute::lap;
  CommId local_id, remote_id;
  Qpn remote_qpn;
  std::uint8_t remote_response_timeout;
  Lid local_lid, remote_lid;
  Gid local_gid, remote_gid;
  std::uint32_t flow_label;
  std::uint8_t rate, traffic_class, hop_limit, sl;
  bool subnet_local;
  std::uint8_t ack_timeout;
  Octets<168> private_data;
  bool operator==(const Lap&) const = default;
};

struct Apr {
  static constexpr CmAttribute attribute = CmAttribute::apr;
  CommId local_id, remote_id;
  std::uint8_t info_length;
  AprStatus status;
  AdditionalInfo info;
  Octets<148> private_data;
  bool operator==(const Apr&) const = default;
};

struct SidrReq {
  static constexpr CmAttribute attribute = CmAttribute::sidr_req;
  CommId request_id;
  Pkey pkey;
  std::uint64_t service_id;
  Octets<216> private_data;
  bool operator==(const SidrReq&) const = default;
};

struct SidrRep {
  static constexpr CmAttribute attribute = CmAttribute::sidr_rep;
  CommId request_id;
  SidrStatus status;
  std::uint8_t info_length;
  std::uint16_t vendor_high;
  std::uint8_t vendor_low;
  Qpn qpn;
  std::uint64_t service_id;
  std::uint32_t qkey;
  AdditionalInfo info;
  Octets<136> private_data;
  bool operator==(const SidrRep&) const = default;

  std::uint32_t vendor_id() const { return vendor_high << 8 | vendor_low; }
  void set_vendor_id(std::uint32_t id) {
    vendor_high = id >> 8;
    vendor_low = id;
  }
};

// clang-format off
template <> inline constexpr auto layout<CmPath> = fields(44,
    field(&CmPath::local_lid, 0, 0, 16),     field(&CmPath::remote_lid, 2, 0, 16),
    field(&CmPath::local_gid, 4),            field(&CmPath::remote_gid, 20),
    field(&CmPath::flow_label, 36, 0, 20),   reserved(38, 4, 6), field(&CmPath::rate, 39, 2, 6),
    field(&CmPath::traffic_class, 40, 0, 8), field(&CmPath::hop_limit, 41, 0, 8),
    field(&CmPath::sl, 42, 0, 4),            field(&CmPath::subnet_local, 42, 4, 1),
    reserved(42, 5, 3),                      field(&CmPath::ack_timeout, 43, 0, 5),
    reserved(43, 5, 3));
template <> inline constexpr auto layout<Req> = fields(mad_body_size,
    field(&Req::local_id, 0, 0, 32),      reserved(4, 0, 8), field(&Req::vendor_id, 5, 0, 24),
    field(&Req::service_id, 8, 0, 64),    field(&Req::ca_guid, 16, 0, 64),
    reserved(24, 0, 32),                  field(&Req::qkey, 28, 0, 32),
    field(&Req::qpn, 32, 0, 24),          field(&Req::responder_resources, 35, 0, 8),
    field(&Req::local_eecn, 36, 0, 24),   field(&Req::initiator_depth, 39, 0, 8),
    field(&Req::remote_eecn, 40, 0, 24),  field(&Req::remote_response_timeout, 43, 0, 5),
    field(&Req::transport, 43, 5, 2),     field(&Req::flow_control, 43, 7, 1),
    field(&Req::starting_psn, 44, 0, 24), field(&Req::local_response_timeout, 47, 0, 5),
    field(&Req::retry_count, 47, 5, 3),   field(&Req::pkey, 48, 0, 16),
    field(&Req::mtu, 50, 0, 4),           field(&Req::rdc_exists, 50, 4, 1),
    field(&Req::rnr_retry_count, 50, 5, 3), field(&Req::max_cm_retries, 51, 0, 4),
    field(&Req::srq, 51, 4, 1),           field(&Req::extended_transport, 51, 5, 3),
    field(&Req::primary, 52), field(&Req::alternate, 96), field(&Req::private_data, 140));
template <> inline constexpr auto layout<Mra> = fields(mad_body_size,
    field(&Mra::local_id, 0, 0, 32),       field(&Mra::remote_id, 4, 0, 32),
    field(&Mra::answered, 8, 0, 2),        reserved(8, 2, 6),
    field(&Mra::service_timeout, 9, 0, 5), reserved(9, 5, 3), field(&Mra::private_data, 10));
template <> inline constexpr auto layout<Rej> = fields(mad_body_size,
    field(&Rej::local_id, 0, 0, 32),   field(&Rej::remote_id, 4, 0, 32),
    field(&Rej::answered, 8, 0, 2),    reserved(8, 2, 6),
    field(&Rej::info_length, 9, 0, 7), reserved(9, 7, 1),
    field(&Rej::reason, 10, 0, 16),    field(&Rej::info, 12), field(&Rej::private_data, 84));
template <> inline constexpr auto layout<Rep> = fields(mad_body_size,
    field(&Rep::local_id, 0, 0, 32),      field(&Rep::remote_id, 4, 0, 32),
    field(&Rep::qkey, 8, 0, 32),
    field(&Rep::qpn, 12, 0, 24),          field(&Rep::vendor_high, 15, 0, 8),
    field(&Rep::eecn, 16, 0, 24),         field(&Rep::vendor_middle, 19, 0, 8),
    field(&Rep::starting_psn, 20, 0, 24), field(&Rep::vendor_low, 23, 0, 8),
    field(&Rep::responder_resources, 24, 0, 8), field(&Rep::initiator_depth, 25, 0, 8),
    field(&Rep::target_ack_delay, 26, 0, 5),    field(&Rep::failover, 26, 5, 2),
    field(&Rep::flow_control, 26, 7, 1),  field(&Rep::rnr_retry_count, 27, 0, 3),
    field(&Rep::srq, 27, 3, 1),           reserved(27, 4, 4),
    field(&Rep::ca_guid, 28, 0, 64),      field(&Rep::private_data, 36));
template <> inline constexpr auto layout<Rtu> = fields(mad_body_size,
    field(&Rtu::local_id, 0, 0, 32), field(&Rtu::remote_id, 4, 0, 32),
    field(&Rtu::private_data, 8));
template <> inline constexpr auto layout<Dreq> = fields(mad_body_size,
    field(&Dreq::local_id, 0, 0, 32),   field(&Dreq::remote_id, 4, 0, 32),
    field(&Dreq::remote_qpn, 8, 0, 24), reserved(11, 0, 8), field(&Dreq::private_data, 12));
template <> inline constexpr auto layout<Drep> = fields(mad_body_size,
    field(&Drep::local_id, 0, 0, 32), field(&Drep::remote_id, 4, 0, 32),
    field(&Drep::private_data, 8));
template <> inline constexpr auto layout<Lap> = fields(mad_body_size,
    field(&Lap::local_id, 0, 0, 32),    field(&Lap::remote_id, 4, 0, 32), reserved(8, 0, 32),
    field(&Lap::remote_qpn, 12, 0, 24), field(&Lap::remote_response_timeout, 15, 0, 5),
    reserved(15, 5, 35),
    field(&Lap::local_lid, 20, 0, 16),  field(&Lap::remote_lid, 22, 0, 16),
    field(&Lap::local_gid, 24),         field(&Lap::remote_gid, 40),
    field(&Lap::flow_label, 56, 0, 20), reserved(58, 4, 4), field(&Lap::traffic_class, 59, 0, 8),
    field(&Lap::hop_limit, 60, 0, 8),   reserved(61, 0, 2), field(&Lap::rate, 61, 2, 6),
    field(&Lap::sl, 62, 0, 4),          field(&Lap::subnet_local, 62, 4, 1), reserved(62, 5, 3),
    field(&Lap::ack_timeout, 63, 0, 5), reserved(63, 5, 3), field(&Lap::private_data, 64));
template <> inline constexpr auto layout<Apr> = fields(mad_body_size,
    field(&Apr::local_id, 0, 0, 32),   field(&Apr::remote_id, 4, 0, 32),
    field(&Apr::info_length, 8, 0, 8), field(&Apr::status, 9, 0, 8), reserved(10, 0, 16),
    field(&Apr::info, 12),             field(&Apr::private_data, 84));
template <> inline constexpr auto layout<SidrReq> = fields(mad_body_size,
    field(&SidrReq::request_id, 0, 0, 32), field(&SidrReq::pkey, 4, 0, 16), reserved(6, 0, 16),
    field(&SidrReq::service_id, 8, 0, 64), field(&SidrReq::private_data, 16));
template <> inline constexpr auto layout<SidrRep> = fields(mad_body_size,
    field(&SidrRep::request_id, 0, 0, 32),  field(&SidrRep::status, 4, 0, 8),
    field(&SidrRep::info_length, 5, 0, 8),  field(&SidrRep::vendor_high, 6, 0, 16),
    field(&SidrRep::qpn, 8, 0, 24),         field(&SidrRep::vendor_low, 11, 0, 8),
    field(&SidrRep::service_id, 12, 0, 64), field(&SidrRep::qkey, 20, 0, 32),
    field(&SidrRep::info, 24),              field(&SidrRep::private_data, 96));
// clang-format on

template <class Message>
inline constexpr std::size_t private_data_size = sizeof(Message::private_data);

template <class Message>
Mad make_cm_mad(std::uint64_t tid, const Message& message, std::uint32_t ece_options = 0) {
  return make_mad({.mad_class = MadClass::cm,
                   .class_version = cm_class_version,
                   .method = Method::send,
                   .tid = tid,
                   .attribute = raw(Message::attribute),
                   .modifier = ece_options},
                  message);
}

/// Which CM message a MAD holds, if it is one and in the version that these layouts describe.
constexpr std::optional<CmAttribute> cm_attribute(const MadHeader& header) {
  const CmAttribute attribute{header.attribute};
  if (header.base_version != mad_base_version || header.mad_class != MadClass::cm ||
      header.class_version != cm_class_version || header.method != Method::send ||
      attribute < CmAttribute::req || attribute > CmAttribute::apr) {
    return std::nullopt;
  }
  return attribute;
}

/// Calls `visit` with the decoded message. Returns false if the MAD is no CM message.
template <class Visit>
bool visit_cm(const Mad& mad, Visit&& visit) {
  const std::optional<CmAttribute> attribute = cm_attribute(header_of(mad));
  return [&]<class... Message>(std::tuple<Message...>*) {
    return ((attribute == Message::attribute && (visit(body_of<Message>(mad)), true)) || ...);
  }(static_cast<std::tuple<Req, Rep, Rtu, Dreq, Drep, Rej, Mra, Lap, Apr, SidrReq, SidrRep>*>(
             nullptr));
}

/// "REQ", "SIDR_REP" and so on.
constexpr std::string_view name(CmAttribute attribute) {
  constexpr std::array<std::string_view, 11> names{
      "REQ", "MRA", "REJ", "REP", "RTU", "DREQ", "DREP", "SIDR_REQ", "SIDR_REP", "LAP", "APR"};
  const std::size_t index = raw(attribute) - raw(CmAttribute::req);
  return index < names.size() ? names[index] : "unknown";
}

}  // namespace verbena::wire
