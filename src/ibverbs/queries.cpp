// The device's attributes, its port, and the GID and P_Key tables.

#include <endian.h>

#include <bit>
#include <climits>

#include "engine/mappings.h"
#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

namespace limits = verbs::limits;

Result<const engine::Port*> port_at(ibv_context* context, unsigned port) {
  if (port != limits::port) return fail(EINVAL, "the device has only port 1, not {}", port);
  return &TRY(engine_of(context))->port();
}

/// A caller built against other headers has a shorter or a longer struct.
template <class Attributes>
void copy_out(const Attributes& from, void* to, std::size_t size) {
  std::memset(to, 0, size);
  std::memcpy(to, &from, std::min(size, sizeof from));
}

ibv_device_attr_ex device_attributes(engine::Engine& engine) {
  ibv_device_attr_ex extended{};
  ibv_device_attr& attributes = extended.orig_attr;
  fmt::format_to(attributes.fw_ver, "{}", VERBENA_VERSION);
  attributes.node_guid = attributes.sys_image_guid = htobe64(raw(engine.device().guid()));
  attributes.max_mr_size = UINT64_MAX;
  attributes.page_size_cap = ~std::uint64_t{0xfff};
  // No vendor's, so that no program takes a vendor's own path.
  attributes.vendor_id = 0xff'ffff;
  attributes.device_cap_flags = IBV_DEVICE_CURR_QP_STATE_MOD | IBV_DEVICE_PORT_ACTIVE_EVENT |
                                IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |
                                IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_XRC | IBV_DEVICE_MEM_WINDOW |
                                IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  if (engine.port().migrates_paths()) attributes.device_cap_flags |= IBV_DEVICE_AUTO_PATH_MIG;
  attributes.max_qp = attributes.max_cq = attributes.max_srq = limits::queue_pairs;
  attributes.max_qp_wr = attributes.max_srq_wr = limits::work_requests;
  attributes.max_sge = attributes.max_sge_rd = attributes.max_srq_sge = limits::scatter_entries;
  attributes.max_cqe = limits::completions;
  attributes.max_mr = attributes.max_mw = attributes.max_pd = limits::regions;
  attributes.max_qp_rd_atom = attributes.max_qp_init_rd_atom = limits::reads_in_flight;
  attributes.max_res_rd_atom = limits::reads_in_flight * limits::queue_pairs;
  // The responder uses the processor's own atomic instructions.
  attributes.atomic_cap = IBV_ATOMIC_GLOB;
  attributes.max_mcast_grp = limits::multicast_groups;
  attributes.max_mcast_qp_attach = limits::multicast_groups;
  attributes.max_total_mcast_qp_attach = limits::multicast_groups * limits::multicast_groups;
  attributes.max_ah = INT_MAX;
  attributes.max_pkeys = engine.port().pkeys().size();
  attributes.local_ca_ack_delay = 15;
  attributes.phys_port_cnt = extended.phys_port_cnt_ex = 1;
  extended.device_cap_flags_ex = attributes.device_cap_flags;
  extended.completion_timestamp_mask = UINT64_MAX;
  // In kHz.
  extended.hca_core_clock = 1'000'000;
  if (engine::can_page_on_demand()) {
    constexpr unsigned datagram =
        IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV;
    constexpr unsigned connected = datagram | IBV_ODP_SUPPORT_WRITE;
    constexpr unsigned reliable = connected | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC;
    extended.odp_caps = {IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
                         {reliable, connected, datagram}};
    extended.xrc_odp_caps = reliable;
  }
  return extended;
}

Result<> query_port(ibv_context* context, std::uint8_t port, void* out, std::size_t size) {
  const ibv_port_attr attributes = TRY(port_at(context, port))->attributes();
  TRY(not_null(out));
  copy_out(attributes, out, size);
  return {};
}

int query_port_extended(ibv_context* context, std::uint8_t port, ibv_port_attr* out,
                        std::size_t size) {
  return with_error_number("ibv_query_port", [&] { return query_port(context, port, out, size); });
}

int query_device_extended(ibv_context* context, const ibv_query_device_ex_input* input,
                          ibv_device_attr_ex* out, std::size_t size) {
  return with_error_number("ibv_query_device", [&]() -> Result<> {
    TRY(not_null(out));
    if (input != nullptr && input->comp_mask != 0) return fail(EINVAL, "comp_mask is not 0");
    copy_out(device_attributes(*TRY(engine_of(context))), out, size);
    return {};
  });
}

/// Empty for a free entry.
Result<std::optional<ibv_gid_entry>> gid_at(ibv_context* context, unsigned port, unsigned index) {
  const engine::Port& own = *TRY(port_at(context, port));
  if (index >= own.gid_table_size()) return fail(EINVAL, "the GID table has no entry {}", index);
  return own.gid_at(index);
}

std::vector<ibv_gid_entry> gid_table(const engine::Port& port) {
  std::vector<ibv_gid_entry> entries;
  for (unsigned index = 0; index < port.gid_table_size(); ++index) {
    if (const auto entry = port.gid_at(index)) entries.push_back(*entry);
  }
  return entries;
}

Result<> check_gid_query(const void* out, std::uint32_t flags, std::size_t entry_size) {
  if (flags != 0 || entry_size < sizeof(ibv_gid_entry)) return fail(EINVAL, "flags is not 0");
  return not_null(out);
}

}  // namespace

void install_device_calls(Context& context) {
  context.query_port = query_port_extended;
  context.query_device_ex = query_device_extended;
}

extern "C" {

int ibv_query_device(ibv_context* context, ibv_device_attr* out) {
  return query_device_extended(context, nullptr, reinterpret_cast<ibv_device_attr_ex*>(out),
                               sizeof *out);
}

int(ibv_query_port)(ibv_context* context, std::uint8_t port, _compat_ibv_port_attr* out) {
  // The struct as it was when programs called this directly.
  constexpr std::size_t size = offsetof(ibv_port_attr, port_cap_flags2);
  return with_error_number(__func__, [&] { return query_port(context, port, out, size); });
}

int ibv_query_gid(ibv_context* context, std::uint8_t port, int index, ibv_gid* gid) {
  return with_errno(__func__, [&]() -> Result<> {
    TRY(not_null(gid));
    *gid = TRY(gid_at(context, port, index)).value_or(ibv_gid_entry{}).gid;
    return {};
  });
}

int _ibv_query_gid_ex(ibv_context* context, std::uint32_t port, std::uint32_t index,
                      ibv_gid_entry* out, std::uint32_t flags, std::size_t size) {
  return with_error_number("ibv_query_gid_ex", [&]() -> Result<> {
    TRY(check_gid_query(out, flags, size));
    const auto entry = TRY(gid_at(context, port, index));
    if (!entry) return fail(ENODATA);
    copy_out(*entry, out, size);
    return {};
  });
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* out, std::size_t capacity,
                             std::uint32_t flags, std::size_t size) {
  const auto fill = [&]() -> Result<ssize_t> {
    TRY(check_gid_query(out, flags, size));
    const auto addresses = gid_table(TRY(engine_of(context))->port());
    if (addresses.size() > capacity) {
      return fail(EINVAL, "the table has {} entries, and room was given for {}", addresses.size(),
                  capacity);
    }
    for (auto* next = reinterpret_cast<char*>(out); const auto& address : addresses) {
      copy_out(address, std::exchange(next, next + size), size);
    }
    return std::ssize(addresses);
  };
  return adapt("ibv_query_gid_table", fill, std::identity{}, [](ssize_t code) { return -code; });
}

// Private to rdma-core, but ibv_devinfo calls it.
int ibv_query_gid_type(ibv_context* context, std::uint8_t port, unsigned index, int* type) {
  return with_errno(__func__, [&]() -> Result<> {
    constexpr int roce_v2 = 1;
    const auto entry = TRY(gid_at(context, port, index));
    *type = entry && entry->gid_type == IBV_GID_TYPE_ROCE_V2 ? roce_v2 : 0;
    return {};
  });
}

int ibv_query_pkey(ibv_context* context, std::uint8_t port, int index, __be16* pkey) {
  return with_errno(__func__, [&]() -> Result<> {
    const std::span<const Pkey> table = TRY(port_at(context, port))->pkeys();
    TRY(not_null(pkey));
    if (index < 0 || index >= std::ssize(table))
      return fail(ENOENT, "the P_Key table has no entry {}", index);
    *pkey = htobe16(raw(table[index]));
    return {};
  });
}

int ibv_get_pkey_index(ibv_context* context, std::uint8_t port, __be16 pkey) {
  return with_errno(__func__, [&]() -> Result<int> {
    const std::span<const Pkey> table = TRY(port_at(context, port))->pkeys();
    const auto found = std::ranges::find(table, Pkey{be16toh(pkey)});
    if (found != table.end()) return found - table.begin();
    return fail(ENOENT, "P_Key {:#x} is not in the table", be16toh(pkey));
  });
}

}  // extern "C"
}  // namespace verbena::ibverbs
