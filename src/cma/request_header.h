#pragma once

// What a REQ or SIDR_REQ asks for, in rdma_cm's terms.

#include "cm/routing.h"
#include "cma/ports.h"
#include "wire/ip_cm.h"

namespace verbena::cma {

struct RequestHeader {
  /// The destination's family is `ib` if the request has no IP header that can be believed.
  ListenerQuery query;
  Address requester;

  /// Empty if the service ID is in none of rdma_cm's port spaces.
  static std::optional<RequestHeader> read(const cm::Wanted& wanted, const mad::Address& from);
};

/// Empty unless the MAD is a request for one of rdma_cm's ports.
std::optional<ListenerQuery> query_of(const wire::Mad& mad, const mad::Address& from);

/// The port space of a service ID, if it is in one.
std::optional<PortSpace> port_space_of(std::uint64_t service_id);

}  // namespace verbena::cma
