#include "rdmacm/devices.h"

#include <fcntl.h>

#include <algorithm>
#include <span>

#include "base/trace.h"
#include "cma/backend.h"
#include "rdmacm/checks.h"

namespace verbena::rdmacm {
namespace {

/// Such a failure says nothing about the device, so it must not pass for ENODEV.
bool is_shortage(int error) { return error == ENOMEM || error == EMFILE || error == ENFILE; }

}  // namespace

Result<std::shared_ptr<Device>> Device::open(ibv_device* device) {
  const Uncancellable whole;
  ibv_context* context = ibv_open_device(device);
  if (context == nullptr) {
    const Error error = fail_errno(ibv_get_device_name(device)).error();
    return fail(is_shortage(error.code) ? error.code : ENODEV, "{}", error.why);
  }
  auto opened = std::make_shared<Device>(context);

  ibv_device_attr limits{};
  TRY(verb_status(ibv_query_device(context, &limits), "ibv_query_device"));
  opened->max_initiator_depth = std::min(limits.max_qp_init_rd_atom, UINT8_MAX);
  opened->max_responder_resources = std::min(limits.max_qp_rd_atom, UINT8_MAX);
  for (int number = 1; number <= limits.phys_port_cnt; ++number) {
    ibv_port_attr port{};
    const bool known = ibv_query_port(context, number, &port) == 0;
    opened->link_layers_.push_back(known ? port.link_layer : 0);
  }
  opened->pd_ = TRY(verb_object(ibv_alloc_pd(context), "ibv_alloc_pd"));
  return opened;
}

Device::~Device() {
  const Uncancellable whole;
  if (xrcd_ != nullptr) ibv_close_xrcd(xrcd_);
  if (pd_ != nullptr) ibv_dealloc_pd(pd_);
  ibv_close_device(context_);
}

Result<ibv_xrcd*> Device::xrcd() {
  const std::lock_guard lock{xrcd_mutex_};
  if (xrcd_ == nullptr) {
    ibv_xrcd_init_attr attributes{.comp_mask = IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS,
                                  .fd = -1,
                                  .oflags = O_CREAT};
    xrcd_ = TRY(verb_object(ibv_open_xrcd(context_, &attributes), "ibv_open_xrcd"));
  }
  return xrcd_;
}

bool Device::is_infiniband(int port) const {
  return port >= 1 && port <= port_count() && link_layers_[port - 1] == IBV_LINK_LAYER_INFINIBAND;
}

Result<> Devices::refresh() {
  const std::lock_guard lock{mutex_};
  return read_list();
}

Result<> Devices::read_list() {
  const Uncancellable whole;
  int count = 0;
  decltype(list_) list{ibv_get_device_list(&count)};
  if (!list && is_shortage(errno)) return fail_errno("ibv_get_device_list");
  if (!list || count == 0) return fail(ENODEV, "libibverbs lists no RDMA device");

  std::vector<Entry> entries;
  for (ibv_device* device : std::span(list.get(), count)) {
    const auto known = std::ranges::find(entries_, device, &Entry::listed);
    entries.push_back(known != entries_.end() ? *known
                                              : Entry{device, ibv_get_device_index(device),
                                                      ibv_get_device_guid(device)});
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::pair{entry.index, be64toh(entry.guid)}; });
  entries_ = std::move(entries);
  list_ = std::move(list);
  return {};
}

// Two devices can share a GUID, and old kernels give no index.
Devices::Entry* Devices::entry_for(__be64 guid, int index) {
  constexpr int unknown = cma::Route::no_index;
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.guid == guid &&
           (entry.index == index || entry.index == unknown || index == unknown);
  });
  return found == entries_.end() ? nullptr : &*found;
}

Result<std::shared_ptr<Device>> Devices::open(Entry& entry) {
  if (!entry.opened) entry.opened = TRY(Device::open(entry.listed));
  return entry.opened;
}

Result<std::shared_ptr<Device>> Devices::find(__be64 guid, int index) {
  const std::lock_guard lock{mutex_};
  Entry* entry = entry_for(guid, index);
  if (entry == nullptr) {
    TRY(read_list());
    entry = entry_for(guid, index);
  }
  if (entry == nullptr) {
    return fail(ENODEV,
                "libibverbs does not list the device with GUID {:016x}; is its provider "
                "installed?",
                be64toh(guid));
  }
  return open(*entry);
}

Result<std::vector<std::shared_ptr<Device>>> Devices::open_all() {
  const std::lock_guard lock{mutex_};
  TRY(read_list());
  std::vector<std::shared_ptr<Device>> devices;
  for (Entry& entry : entries_) {
    if (auto device = open(entry)) {
      devices.push_back(std::move(*device));
    } else if (is_shortage(device.error().code)) {
      return Failure{device.error()};
    } else {
      VERBENA_TRACE(trace::Topic::call, "leaving out a device: {}", device.error().why);
    }
  }
  return devices;
}

Result<ibv_context**> Devices::lend(int& count) {
  Loan loan{.devices = TRY(open_all())};
  for (const auto& device : loan.devices) loan.contexts.push_back(device->context());
  loan.contexts.push_back(nullptr);
  ibv_context** contexts = loan.contexts.data();
  const std::lock_guard lock{mutex_};
  count = static_cast<int>(loans_.emplace(contexts, std::move(loan)).first->second.devices.size());
  return contexts;
}

void Devices::take_back(ibv_context** contexts) {
  const std::lock_guard lock{mutex_};
  loans_.erase(contexts);
}

}  // namespace verbena::rdmacm
