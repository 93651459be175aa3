#pragma once

// The binary interface of `infiniband/acm_prov.h`, version 1. It is stated here because that header
// comes only with the stock daemon, which a build should not install. A test compares the two.

#include <infiniband/umad.h>
#include <infiniband/verbs.h>

#include "wire/acm.h"

namespace verbena::acm::abi {

inline constexpr std::uint32_t version = 1;

struct Device {
  ibv_context* verbs;
  /// Big-endian.
  std::uint64_t guid;
};

struct Port {
  Device* device;
  std::uint8_t number;
};

struct Endpoint {
  Port* port;
  std::uint16_t pkey;
};

struct Address {
  Endpoint* endpoint;
  wire::AcmBytes bytes;
  char* text;
  wire::AcmType type;
};

/// Each call that opens something yields the plug-in's context for it, and returns 0 on success.
struct Provider {
  std::size_t size;
  std::uint32_t version;
  const char* name;
  int (*open_device)(const Device*, void** context);
  void (*close_device)(void* context);
  int (*open_port)(const Port*, void* device_context, void** context);
  void (*close_port)(void* context);
  int (*open_endpoint)(const Endpoint*, void* port_context, void** context);
  void (*close_endpoint)(void* context);
  int (*add_address)(const Address*, void* endpoint_context, void** context);
  void (*remove_address)(void* context);
  int (*resolve)(void* address_context, wire::AcmMessage*, std::uint64_t client);
  int (*query)(void* address_context, wire::AcmMessage*, std::uint64_t client);
  int (*handle_event)(void* port_context, ibv_event_type);
  void (*query_perf)(void* endpoint_context, std::uint64_t* big_endian, std::uint8_t* count);
};

struct SaMad {
  void* context;
  /// The fields of `ib_user_mad`, which ends in a flexible array.
  std::uint32_t agent, status, timeout_ms, retries, length;
  ib_mad_addr address;
  wire::Mad mad;
};

}  // namespace verbena::acm::abi
