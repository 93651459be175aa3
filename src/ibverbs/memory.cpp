// Protection domains and memory regions.

#include "ibverbs/mappings.h"
#include "ibverbs/objects.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace verbena::ibverbs {
namespace {

Result<ibv_mr*> register_memory(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                                unsigned access) {
  engine::Device& device = TRY(engine_of(pd))->device();
  auto mr = std::make_unique<MemoryRegion>(ours(pd->context));
  mr->region = {.domain = verbs::Use{&ours(pd).domain},
                .memory = static_cast<std::uint8_t*>(address),
                .iova = (access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : iova,
                .length = length,
                .access = access};
  TRY(verbs::check_region(mr->region));
  TRY(check_mapped(address, length, (access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0));
  TRY(device.keys().add(mr->region));
  const std::uint32_t key = mr->region.key;
  static_cast<ibv_mr&>(*mr) = {pd->context, pd, address, length, key, key, key};
  return mr.release();
}

}  // namespace

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return with_pointer(__func__, [&]() -> Result<ibv_pd*> {
    Context& owner = *TRY(checked(context));
    return new ProtectionDomain{owner};
  });
}

int ibv_dealloc_pd(ibv_pd* pd) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(check_unused(TRY(checked(pd))->domain, "protection domain",
                     "regions, QPs, SRQs or address handles"));
    delete &ours(pd);
    return {};
  });
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                         unsigned access) {
  return with_pointer("ibv_reg_mr",
                      [&] { return register_memory(pd, address, length, iova, access); });
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                        int access) {
  return ibv_reg_mr_iova2(pd, address, length, iova, access);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, std::size_t length, int access) {
  return ibv_reg_mr_iova2(pd, address, length, reinterpret_cast<std::uintptr_t>(address), access);
}

int ibv_dereg_mr(ibv_mr* mr) {
  return with_error_number(__func__, [&]() -> Result<> {
    delete TRY(checked(mr));
    return {};
  });
}

// Nothing is pinned, so fork needs no preparation.
int ibv_fork_init() { return 0; }
ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }
int ibv_dontfork_range(void* /*base*/, std::size_t /*size*/) { return 0; }
int ibv_dofork_range(void* /*base*/, std::size_t /*size*/) { return 0; }

}  // extern "C"
}  // namespace verbena::ibverbs
