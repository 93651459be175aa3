// A librdmacm client for the kernel guest, whose only device is RoCE.
//
//   kernel_routes info ADDRESS    prints what rdma_getaddrinfo gives
//   kernel_routes route ADDRESS   calls the port InfiniBand, plays the daemon, and prints each
//   route

#include <arpa/inet.h>
#include <dlfcn.h>
#include <rdma/rdma_cma.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cstdio>

#include "paths/files.h"
#include "paths/table.h"

using namespace verbena;

namespace {

bool pose_as_infiniband = false;

void print_bytes(const char* name, const void* start, std::size_t size) {
  std::printf("%s ", name);
  for (const std::uint8_t byte : Bytes{static_cast<const std::uint8_t*>(start), size})
    std::printf("%02x", byte);
  std::printf("\n");
}

int print_address_info(const char* node) {
  const rdma_addrinfo hints{.ai_port_space = RDMA_PS_TCP};
  rdma_addrinfo* list = nullptr;
  if (rdma_getaddrinfo(node, "7471", &hints, &list) != 0) return 1;
  for (const rdma_addrinfo* info = list; info != nullptr; info = info->ai_next) {
    std::printf("family %d, type %d, space %d\n", info->ai_family, info->ai_qp_type,
                info->ai_port_space);
    print_bytes("source", info->ai_src_addr, info->ai_src_len);
    print_bytes("destination", info->ai_dst_addr, info->ai_dst_len);
    print_bytes("route", info->ai_route, info->ai_route_len);
    print_bytes("connect", info->ai_connect, info->ai_connect_len);
  }
  rdma_freeaddrinfo(list);
  return 0;
}

/// Synchronous, so the call returns once the kernel's event has come. `prepare` gets the ID's key.
void print_route(const char* when, sockaddr_in address, const auto& prepare) {
  rdma_cm_id* id = nullptr;
  if (rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) != 0) return;
  if (rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&address), 10'000) == 0) {
    const rdma_ib_addr& ends = id->route.addr.addr.ibaddr;
    prepare(sa::PathKey{
        Gid::from_bytes(&ends.dgid), Gid::from_bytes(&ends.sgid), 0, {}, Pkey{be16toh(ends.pkey)}});
    if (rdma_resolve_route(id, 10'000) == 0) {
      std::printf("%s: %s, packet lifetime %d\n", when, rdma_event_str(id->event->event),
                  id->route.path_rec->packet_life_time);
    }
  }
  rdma_destroy_id(id);
}

int print_routes(const char* node) {
  pose_as_infiniband = true;
  const sockaddr_in address{AF_INET, htons(7471), {inet_addr(node)}};
  const paths::Files files = paths::Files::from_environment();
  const auto table = std::move(paths::TableWriter::create(files.table(), 16).value());
  table->set_rules({.sa_has_qos = false});

  print_route("hit", address, [&](const sa::PathKey& key) {
    wire::PathRecord path = key.query();
    path.mtu = IBV_MTU_1024;
    path.packet_lifetime = 7;
    table->publish(key.canonical(false), {path});
    table->renew_lease(paths::coarse_now());
  });
  print_route("no daemon", address,
              [&](const sa::PathKey& key) { table->withdraw(key.canonical(false)); });

  const Fd stuck{socket(AF_UNIX, SOCK_STREAM, 0)};
  sockaddr_un name{AF_UNIX};
  files.socket_link().copy(name.sun_path, sizeof name.sun_path - 1);
  if (bind(stuck.get(), reinterpret_cast<sockaddr*>(&name), sizeof name) != 0 ||
      listen(stuck.get(), 1) != 0)
    return 1;
  print_route("stuck daemon", address, [](const sa::PathKey&) {});
  return 0;
}

}  // namespace

/// librdmacm reaches this instead of libibverbs' own.
extern "C" ibv_context* ibv_open_device(ibv_device* device) {
  ibv_context* context =
      reinterpret_cast<decltype(&ibv_open_device)>(dlsym(RTLD_NEXT, "ibv_open_device"))(device);
  if (context == nullptr || !pose_as_infiniband) return context;
  static const auto real_query = verbs_get_ctx(context)->query_port;
  verbs_get_ctx(context)->query_port = [](ibv_context* of, std::uint8_t port,
                                          ibv_port_attr* attributes, std::size_t size) {
    const int error = real_query(of, port, attributes, size);
    attributes->link_layer = IBV_LINK_LAYER_INFINIBAND;
    return error;
  };
  return context;
}

int main(int argc, char** argv) try {
  if (argc != 3) return 2;
  return std::string_view{argv[1]} == "info" ? print_address_info(argv[2]) : print_routes(argv[2]);
} catch (const std::exception&) {
  return 1;
}
