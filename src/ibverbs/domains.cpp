// Protection, parent, thread and XRC domains.

#include <fcntl.h>
#include <sys/stat.h>

#include <map>

#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

ibv_td* allocate_thread_domain(ibv_context* context, ibv_td_init_attr* init) {
  return with_pointer("ibv_alloc_td", [&]() -> Result<ibv_td*> {
    Context& owner = *TRY(checked(context));
    if (init == nullptr || init->comp_mask != 0) return fail(EINVAL, "comp_mask is not 0");
    return new ThreadDomain{owner};
  });
}

int free_thread_domain(ibv_td* td) {
  return with_error_number("ibv_dealloc_td", [&]() -> Result<> {
    TRY(check_unused(*TRY(checked(td)), "thread domain", "parent domains"));
    delete &ours(td);
    return {};
  });
}

// A device may do without the program's allocators, and this one has no buffers that need them.
ibv_pd* allocate_parent_domain(ibv_context* context, ibv_parent_domain_init_attr* init) {
  return with_pointer("ibv_alloc_parent_domain", [&]() -> Result<ibv_pd*> {
    TRY(not_null(init));
    auto parent =
        std::make_unique<ProtectionDomain>(*TRY(checked(context)), Owned::Kind::parent_domain);
    constexpr unsigned known =
        IBV_PARENT_DOMAIN_INIT_ATTR_ALLOCATORS | IBV_PARENT_DOMAIN_INIT_ATTR_PD_CONTEXT;
    if ((init->comp_mask & ~known) != 0) return fail(EINVAL, "unknown bits in comp_mask");
    parent->parent_of = verbs::Use{&TRY(checked(init->pd))->domain()};
    if (init->td != nullptr) parent->thread_domain = verbs::Use{TRY(checked(init->td))};
    return parent.release();
  });
}

Result<std::shared_ptr<verbs::XrcDomain>> xrc_domain_of(engine::Engine& engine, int file,
                                                        int flags) {
  if (file == -1) {
    if ((flags & O_CREAT) == 0) return fail(EINVAL, "with no file, oflags must have O_CREAT");
    return std::make_shared<verbs::XrcDomain>();
  }
  struct stat status{};
  if (fstat(file, &status) != 0) return fail_errno("the XRC domain's file");

  static Mutex mutex;
  static auto& opened =
      *new std::map<std::tuple<engine::Engine*, dev_t, ino_t>, std::weak_ptr<verbs::XrcDomain>>;
  const std::lock_guard lock{mutex};
  std::erase_if(opened, [](const auto& entry) { return entry.second.expired(); });
  auto& entry = opened[{&engine, status.st_dev, status.st_ino}];
  auto domain = entry.lock();
  if (domain != nullptr && (flags & O_EXCL) != 0) return fail(EINVAL, "the domain exists already");
  if (domain == nullptr && (flags & O_CREAT) == 0)
    return fail(EAGAIN, "this process has no such domain, and none is shared with others");
  if (domain == nullptr) entry = domain = std::make_shared<verbs::XrcDomain>();
  return domain;
}

ibv_xrcd* open_xrc_domain(ibv_context* context, ibv_xrcd_init_attr* init) {
  return with_pointer("ibv_open_xrcd", [&]() -> Result<ibv_xrcd*> {
    Context& owner = *TRY(checked(context));
    if (init == nullptr || init->comp_mask != (IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS)) {
      return fail(EINVAL, "comp_mask must name fd and oflags");
    }
    auto domain = TRY(xrc_domain_of(owner.engine, init->fd, init->oflags));
    return new XrcDomain{owner, std::move(domain)};
  });
}

int close_xrc_domain(ibv_xrcd* xrcd) {
  return with_error_number("ibv_close_xrcd", [&]() -> Result<> {
    TRY(check_unused(*TRY(checked(xrcd)), "XRC domain", "QPs or SRQs"));
    delete &ours(xrcd);
    return {};
  });
}

}  // namespace

void install_domain_calls(Context& context) {
  context.alloc_td = allocate_thread_domain;
  context.dealloc_td = free_thread_domain;
  context.alloc_parent_domain = allocate_parent_domain;
  context.open_xrcd = open_xrc_domain;
  context.close_xrcd = close_xrc_domain;
}

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  return with_pointer(__func__, [&]() -> Result<ibv_pd*> {
    Context& owner = *TRY(checked(context));
    return new ProtectionDomain{owner};
  });
}

int ibv_dealloc_pd(ibv_pd* pd) {
  return with_error_number(__func__, [&]() -> Result<> {
    TRY(check_unused(TRY(checked(pd))->own, "protection domain",
                     "regions, windows, QPs, SRQs or address handles"));
    delete &ours(pd);
    return {};
  });
}

}  // extern "C"
}  // namespace verbena::ibverbs
