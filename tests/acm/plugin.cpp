// A provider built against the stock header. It asks the SA from a thread of its own. It also
// proves that our statement of the interface is the stock one.

#include <infiniband/acm_prov.h>

#include <cstddef>
#include <cstring>
#include <thread>

#include "acm/plugin_abi.h"

namespace {

namespace ours = verbena::acm::abi;
static_assert(sizeof(acm_msg) == sizeof(verbena::wire::AcmMessage));
static_assert(sizeof(acm_ep_config_data) == verbena::wire::size_of<verbena::wire::AcmEndpoint>);
static_assert(sizeof(acm_provider) == sizeof(ours::Provider) && ACM_PROV_VERSION == ours::version);
static_assert(offsetof(acm_device, dev_guid) == offsetof(ours::Device, guid));
static_assert(offsetof(acm_port, port_num) == offsetof(ours::Port, number));
static_assert(offsetof(acm_endpoint, pkey) == offsetof(ours::Endpoint, pkey));
static_assert(offsetof(acm_address, id_string) == offsetof(ours::Address, text));
static_assert(offsetof(acm_address, type) == offsetof(ours::Address, type));
static_assert(offsetof(acm_sa_mad, umad.status) == offsetof(ours::SaMad, status));
static_assert(offsetof(acm_sa_mad, sa_mad) == offsetof(ours::SaMad, mad));
static_assert(sizeof(acm_sa_mad) == sizeof(ours::SaMad));

struct Lookup {
  std::uint64_t client;
  acm_hdr header;
};

void on_sa_answer(acm_sa_mad* mad) {
  const auto* lookup = static_cast<Lookup*>(mad->context);
  acm_msg answer{lookup->header};
  const bool found = mad->umad.status == 0 && mad->sa_mad.mad_hdr.status == 0 &&
                     mad->sa_mad.mad_hdr.tid == lookup->client;
  answer.hdr.status = found ? ACM_STATUS_SUCCESS : ACM_STATUS_ENODATA;
  acm_ep_addr_data entry{.type = ACM_EP_INFO_PATH};
  std::memcpy(&entry.info.path, mad->sa_mad.data, sizeof entry.info.path);
  std::memcpy(answer.data, &entry, sizeof entry);
  acm_resolve_response(lookup->client, &answer);
  delete lookup;
  acm_free_sa_mad(mad);
}

int resolve(void* context, acm_msg* request, std::uint64_t client) {
  const auto* address = static_cast<const acm_address*>(context);
  acm_ep_addr_data entry{};
  std::memcpy(&entry, request->data, sizeof entry);
  acm_get_gid(address->endpoint->port, 0, &entry.info.path.sgid);
  acm_sa_mad* mad =
      acm_alloc_sa_mad(address->endpoint, new Lookup{client, request->hdr}, on_sa_answer);
  mad->sa_mad.mad_hdr = {.base_version = 1,
                         .mgmt_class = UMAD_CLASS_SUBN_ADM,
                         .class_version = UMAD_SA_CLASS_VERSION,
                         .method = UMAD_METHOD_GET,
                         .tid = client,
                         .attr_id = htobe16(UMAD_SA_ATTR_PATH_REC)};
  mad->sa_mad.comp_mask = acm_path_comp_mask(&entry.info.path);
  std::memcpy(mad->sa_mad.data, &entry.info.path, sizeof entry.info.path);
  std::thread{[mad] {
    acm_increment_counter(ACM_CNTR_ROUTE_QUERY);
    acm_send_sa_mad(mad);
  }}.detach();
  return 0;
}

acm_provider provider{
    .size = sizeof provider,
    .version = ACM_PROV_VERSION,
    .name = "example",
    .open_device =
        [](const acm_device* device, void**) {
          acm_write(0, "example opens %s\n", device->verbs->device->name);
          return 0;
        },
    .close_device = [](void*) { acm_write(0, "example closes its device\n"); },
    .open_port = [](const acm_port*, void*, void**) { return 0; },
    .close_port = [](void*) {},
    .open_endpoint = [](const acm_endpoint*, void*, void**) { return 0; },
    .close_endpoint = [](void*) {},
    .add_address =
        [](const acm_address* address, void*, void** context) {
          *context = const_cast<acm_address*>(address);
          return 0;
        },
    .remove_address = [](void*) {},
    .resolve = resolve,
    .query = resolve,
    .handle_event =
        [](void*, ibv_event_type event) {
          acm_write(0, "example gets event %d\n", event);
          return 0;
        },
    .query_perf = [](void*, std::uint64_t*, std::uint8_t* count) { *count = 0; },
};

}  // namespace

int provider_query(acm_provider** info, std::uint32_t* version) {
  *info = &provider;
  *version = ACM_PROV_VERSION;
  return 0;
}
