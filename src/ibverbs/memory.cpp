// Memory regions and windows.

#include "engine/mappings.h"
#include "ibverbs/objects.h"

namespace verbena::ibverbs {

Result<> KeyHolder::publish(verbs::Region& region, verbs::Domain& domain) {
  region.domain = &domain;
  TRY(device_.keys().add(region));
  published_ = &region;
  domain_ = verbs::Use{&domain};
  return {};
}

void KeyHolder::withdraw() {
  if (published_ == nullptr) return;
  device_.deregister(*published_);
  device_.keys().release(*published_);
}

void KeyHolder::replace(const verbs::Region& region, verbs::Domain& domain) {
  device_.deregister(*published_);
  *published_ = {&domain,       region.memory,   region.iova,        region.length,
                 region.access, published_->key, published_->windows};
  domain_ = verbs::Use{&domain};
  device_.keys().restore(*published_);
}

namespace {

Result<verbs::Region> describe_region(void* address, std::size_t length, std::uint64_t iova,
                                      unsigned access) {
  const verbs::Region region{.memory = static_cast<std::uint8_t*>(address),
                             .iova = (access & IBV_ACCESS_ZERO_BASED) != 0 ? 0 : iova,
                             .length = length,
                             .access = access};
  TRY(verbs::check_region(region));
  if ((access & IBV_ACCESS_ON_DEMAND) == 0) {
    const bool writable = (access & (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)) != 0;
    TRY(engine::check_mapped(address, length, writable));
  } else if (!engine::can_page_on_demand()) {
    return fail(EOPNOTSUPP, "on-demand paging needs Linux 5.14");
  }
  return region;
}

// rxe gives EINVAL here, where other objects in use give EBUSY.
Result<> check_no_windows(const MemoryRegion& mr) {
  Result<> unused = check_unused(mr.windows, "region", "memory windows");
  if (!unused) unused.error().code = EINVAL;
  return unused;
}

void fill_handle(MemoryRegion& mr, ibv_pd* pd) {
  const std::uint32_t key = mr.region.key;
  static_cast<ibv_mr&>(mr) = {pd->context, pd, mr.region.memory, mr.region.length, key, key, key};
}

Result<> reregister(ibv_mr* handle, int changes, ibv_pd* pd, void* address, std::size_t length,
                    int access) {
  MemoryRegion& mr = *TRY(checked(handle));
  const auto changing = [changes](int what) { return (changes & what) != 0; };
  const bool moves = changing(IBV_REREG_MR_CHANGE_TRANSLATION);
  if (changes == 0 || changing(~IBV_REREG_MR_FLAGS_SUPPORTED) ||
      (moves && (address == nullptr || length == 0)) ||
      (access != 0 && !changing(IBV_REREG_MR_CHANGE_ACCESS))) {
    return fail(EINVAL, "the flags {:#x} do not fit the other arguments", changes);
  }
  if (!changing(IBV_REREG_MR_CHANGE_PD)) pd = mr.pd;
  verbs::Domain& domain = TRY(checked(pd))->domain();
  TRY(check_no_windows(mr));
  const verbs::Region region =
      TRY(describe_region(moves ? address : mr.addr, moves ? length : mr.length,
                          moves ? reinterpret_cast<std::uintptr_t>(address) : mr.region.iova,
                          changing(IBV_REREG_MR_CHANGE_ACCESS) ? access : mr.region.access));
  mr.replace(region, domain);
  fill_handle(mr, pd);
  return {};
}

// Looking an on-demand region up is what faults its pages in.
int advise(ibv_pd* pd, ibv_advise_mr_advice advice, std::uint32_t flags, ibv_sge* list,
           std::uint32_t count) {
  return with_error_number("ibv_advise_mr", [&]() -> Result<> {
    const verbs::KeyTable& keys = TRY(engine_of(pd))->device().keys();
    if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) return fail(EOPNOTSUPP, "unknown advice");
    if ((flags & ~IBV_ADVISE_MR_FLAG_FLUSH) != 0) return fail(EINVAL, "unknown flags");
    const unsigned access =
        advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE ? IBV_ACCESS_LOCAL_WRITE : 0;
    const engine::ReadSection section{engine::Guarded::objects};
    for (const ibv_sge& entry : std::span{list, count}) {
      const bool faults = advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT;
      const verbs::Reach reach{entry.lkey, entry.addr, faults ? entry.length : 0,
                               access | IBV_ACCESS_ON_DEMAND};
      if (keys.find(ours(pd).domain(), reach) != nullptr) continue;
      return fail(EFAULT, "an entry {}", keys.explain(ours(pd).domain(), reach));
    }
    return {};
  });
}

ibv_mw* allocate_window(ibv_pd* pd, ibv_mw_type type) {
  return with_pointer("ibv_alloc_mw", [&]() -> Result<ibv_mw*> {
    verbs::Domain& domain = TRY(checked(pd))->domain();
    if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2) return fail(EINVAL, "the type is 1 or 2");
    auto mw = std::make_unique<MemoryWindow>(ours(pd->context));
    verbs::Region& anchor = mw->window.anchor;
    anchor.window = &mw->window;
    mw->window.type = type;
    TRY(mw->publish(anchor, domain));
    static_cast<ibv_mw&>(*mw) = {pd->context, pd, anchor.key, anchor.key, type};
    return mw.release();
  });
}

int free_window(ibv_mw* mw) {
  return with_error_number("ibv_dealloc_mw", [&]() -> Result<> {
    delete TRY(checked(mw));
    return {};
  });
}

int bind_window(ibv_qp* qp, ibv_mw* mw, ibv_mw_bind* bind) {
  ibv_send_wr request{
      .wr_id = bind->wr_id, .opcode = IBV_WR_BIND_MW, .send_flags = bind->send_flags};
  request.bind_mw = {mw, ibv_inc_rkey(mw->rkey), bind->bind_info};
  const int error = ibv_post_send(qp, &request, nullptr);
  if (error == 0) mw->rkey = request.bind_mw.rkey;
  return error;
}

}  // namespace

void install_memory_calls(Context& context) {
  context.advise_mr = advise;
  context.context.ops.alloc_mw = allocate_window;
  context.context.ops.dealloc_mw = free_window;
  context.context.ops.bind_mw = bind_window;
}

extern "C" {

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, std::size_t length, std::uint64_t iova,
                         unsigned access) {
  return with_pointer("ibv_reg_mr", [&]() -> Result<ibv_mr*> {
    TRY(engine_of(pd));
    auto mr = std::make_unique<MemoryRegion>(ours(pd->context));
    mr->region = TRY(describe_region(address, length, iova, access));
    mr->region.windows = &mr->windows;
    TRY(mr->publish(mr->region, ours(pd).domain()));
    fill_handle(*mr, pd);
    return mr.release();
  });
}

ibv_mr*(ibv_reg_mr_iova)(ibv_pd * pd, void* address, std::size_t length, std::uint64_t iova,
                         int access) {
  return ibv_reg_mr_iova2(pd, address, length, iova, access);
}

ibv_mr*(ibv_reg_mr)(ibv_pd * pd, void* address, std::size_t length, int access) {
  return ibv_reg_mr_iova2(pd, address, length, reinterpret_cast<std::uintptr_t>(address), access);
}

int ibv_rereg_mr(ibv_mr* mr, int changes, ibv_pd* pd, void* address, std::size_t length,
                 int access) {
  // This code tells the program that the old region is still good.
  static_assert(IBV_REREG_MR_ERR_INPUT == -1);
  return with_errno(__func__, [&] { return reregister(mr, changes, pd, address, length, access); });
}

int ibv_dereg_mr(ibv_mr* mr) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(check_no_windows(*TRY(checked(mr))));
    delete &ours(mr);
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
