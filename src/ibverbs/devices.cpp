// Listing, opening and closing the device.

#include <endian.h>
#include <sys/sysinfo.h>

#include "base/settings.h"
#include "cma/backend.h"
#include "engine/connection_manager.h"
#include "engine/faults.h"
#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

ibv_device& the_device() {
  static ibv_device device = [] {
    ibv_device made{.node_type = IBV_NODE_CA, .transport_type = IBV_TRANSPORT_IB};
    fmt::format_to(made.name, "{}", engine::device_name());
    fmt::format_to(made.dev_name, "{}", engine::device_name());
    fmt::format_to(made.dev_path, "/sys/class/infiniband_verbs/{}", engine::device_name());
    fmt::format_to(made.ibdev_path, "/sys/class/infiniband/{}", engine::device_name());
    return made;
  }();
  return device;
}

Result<ibv_context*> open_device(ibv_device* device) {
  if (device != &the_device()) return fail(ENODEV, "it is not a device from ibv_get_device_list");
  engine::Engine& engine = *TRY(engine::Engine::get());
  auto opened =
      std::make_unique<Context>(engine, TRY(engine::EventSignal::create(engine.progress())));
  opened->sz = sizeof(verbs_context);
  opened->context = {.device = device,
                     // There are no commands, but programs expect a descriptor.
                     .cmd_fd = opened->events.signal().descriptor(),
                     .async_fd = opened->events.signal().descriptor(),
                     .num_comp_vectors = get_nprocs(),
                     .abi_compat = __VERBS_ABI_IS_EXTENDED};
  for (const auto install :
       {install_device_calls, install_domain_calls, install_memory_calls, install_completion_calls,
        install_extended_cq_calls, install_qp_creation_calls, install_queue_pair_calls,
        install_shared_receive_calls, install_refusals}) {
    install(*opened);
  }
  engine.device().add_port_observer(*opened);
  return &opened.release()->context;
}

// As in the kernel, closing destroys what the program has left, those built on others first.
void close_device(Context& context) {
  context.engine.device().remove_port_observer(context);
  context.inventory.destroy_all();
  delete &context;
}

// The program's very first call may be one that is to fail.
[[gnu::constructor]] void expect_faults() {
  if (setting(Setting::fault)) engine::Faults::close_call_gates();
}

}  // namespace

extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  return with_pointer(__func__, [&]() -> Result<ibv_device**> {
    if (count != nullptr) *count = 0;
    TRY(engine::Identity::of_process());
    const bool present = !engine::Faults::device_is_removed();
    if (count != nullptr) *count = present ? 1 : 0;
    return new ibv_device*[2]{present ? &the_device() : nullptr, nullptr};
  });
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) {
  return device != nullptr ? device->name : nullptr;
}

__be64 ibv_get_device_guid(ibv_device* /*device*/) {
  const auto identity = engine::Identity::of_process();
  return identity ? htobe64(raw(identity->guid)) : 0;
}

int ibv_get_device_index(ibv_device* /*device*/) { return engine::device_index; }

ibv_context* ibv_open_device(ibv_device* device) {
  return with_pointer(__func__, [&] { return open_device(device); });
}

int ibv_close_device(ibv_context* context) {
  return with_errno(__func__, [&]() -> Result<> {
    TRY(not_null(context));
    if (engine_of(context)) close_device(ours(context));
    return {};
  });
}

void verbena_cm_backend(Result<cma::Backend*>& backend) {
  backend = engine::Engine::get().transform(
      [](engine::Engine* engine) -> cma::Backend* { return &engine->connections(); });
}

void verbena_share_call_gate(std::atomic<CallGate>& gate) { engine::Faults::share_call_gate(gate); }

}  // extern "C"
}  // namespace verbena::ibverbs
