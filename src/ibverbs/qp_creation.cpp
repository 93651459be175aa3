// Creating, opening and destroying QPs.

#include <map>

#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

/// The receiving XRC QPs, which ibv_open_qp finds by number.
struct Openable {
  Mutex mutex;
  std::map<Qpn, std::weak_ptr<QpOwner>> qps;
};

Openable& openable() {
  static auto& table = *new Openable;
  return table;
}

Result<verbs::QueuePair::Parts> parts_for(const ibv_qp_init_attr& init, ibv_pd* pd,
                                          engine::Device& device, QpOwner& owner) {
  if (verbs::XrcDomain* xrc = owner.xrc_domain.get()) {
    return verbs::QueuePair::Parts{device.keys(),
                                   xrc->no_domain,
                                   xrc->no_completions,
                                   xrc->no_completions,
                                   nullptr,
                                   owner,
                                   xrc};
  }
  if (init.send_cq == nullptr || init.recv_cq == nullptr) {
    return fail(EINVAL, "a QP needs both a send_cq and a recv_cq");
  }
  TRY(engine_of(pd));
  if (init.send_cq->context != pd->context || init.recv_cq->context != pd->context ||
      (init.srq != nullptr && init.srq->context != pd->context)) {
    return fail(ENOENT, "the QP's queues and its protection domain come from different contexts");
  }
  return verbs::QueuePair::Parts{device.keys(),
                                 ours(pd).domain(),
                                 ours(init.send_cq).queue,
                                 ours(init.recv_cq).queue,
                                 init.srq != nullptr ? &ours(init.srq).queue : nullptr,
                                 owner};
}

/// An XRC QP has no use for the other half's attributes, and programs leave them unset.
ibv_qp_init_attr relevant_part(const ibv_qp_init_attr& given) {
  ibv_qp_init_attr init = given;
  if (init.qp_type == IBV_QPT_XRC_RECV)
    return {.qp_context = init.qp_context, .qp_type = init.qp_type};
  if (init.qp_type == IBV_QPT_XRC_SEND) {
    init.recv_cq = init.send_cq;
    init.srq = nullptr;
    init.cap.max_recv_wr = init.cap.max_recv_sge = 0;
  }
  return init;
}

Result<std::unique_ptr<QueuePair>> create_qp(ibv_context* context, ibv_pd* pd, ibv_xrcd* xrcd,
                                             ibv_qp_init_attr& given) {
  engine::Device& device = TRY(engine_of(context))->device();
  const ibv_qp_init_attr init = relevant_part(given);
  TRY(verbs::QueuePair::check(init));
  XrcDomain* xrc = init.qp_type == IBV_QPT_XRC_RECV ? TRY(checked(xrcd)) : nullptr;
  auto owner = std::make_shared<QpOwner>(device, xrc != nullptr ? xrc->domain : nullptr);
  owner->qp = TRY(device.create_qp(init, TRY(parts_for(init, pd, device, *owner))));
  given.cap = engine::Device::Locked{*owner->qp}->query().cap;
  if (xrc != nullptr) {
    const std::lock_guard lock{openable().mutex};
    std::erase_if(openable().qps, [](const auto& entry) { return entry.second.expired(); });
    openable().qps[owner->qp->endpoint.number()] = owner;
  }

  auto qp = std::make_unique<QueuePair>(ours(context), std::move(owner));
  qp->xrc = verbs::Use{xrc};
  qp->qp_base.qp_context = init.qp_context;
  qp->qp_base.pd = pd;
  qp->qp_base.send_cq = init.send_cq;
  qp->qp_base.recv_cq = init.qp_type == IBV_QPT_XRC_SEND ? nullptr : init.recv_cq;
  qp->qp_base.srq = init.srq;
  return qp;
}

ibv_qp* create_extended_qp(ibv_context* context, ibv_qp_init_attr_ex* init) {
  return with_pointer("ibv_create_qp_ex", [&]() -> Result<ibv_qp*> {
    TRY(not_null(init));
    const auto has = [&](unsigned field) { return (init->comp_mask & field) != 0; };
    if (has(~(IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_XRCD | IBV_QP_INIT_ATTR_CREATE_FLAGS |
              IBV_QP_INIT_ATTR_SEND_OPS_FLAGS)) ||
        (has(IBV_QP_INIT_ATTR_CREATE_FLAGS) && init->create_flags != 0)) {
      return fail(EOPNOTSUPP, "create_flags, TSO and receive hashing are not supported");
    }
    const bool batches = has(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS);
    if (batches && init->qp_type != IBV_QPT_XRC_RECV) {
      TRY(check_send_operations(init->qp_type, init->send_ops_flags));
    }
    auto qp = TRY(create_qp(context, has(IBV_QP_INIT_ATTR_PD) ? init->pd : nullptr,
                            has(IBV_QP_INIT_ATTR_XRCD) ? init->xrcd : nullptr,
                            *reinterpret_cast<ibv_qp_init_attr*>(init)));
    if (batches) install_send_batch(*qp, init->send_ops_flags);
    return &qp.release()->qp_base;
  });
}

ibv_qp* open_qp(ibv_context* context, ibv_qp_open_attr* wanted) {
  return with_pointer("ibv_open_qp", [&]() -> Result<ibv_qp*> {
    constexpr unsigned needed =
        IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE;
    if (wanted == nullptr || (wanted->comp_mask & needed) != needed ||
        wanted->qp_type != IBV_QPT_XRC_RECV) {
      return fail(EINVAL, "only a receiving XRC QP can be opened, by its number and domain");
    }
    XrcDomain* xrc = TRY(checked(wanted->xrcd));
    const node::Node& node = TRY(engine_of(context))->node();
    if (const node::Member holder = node.owner_of(Qpn{wanted->qp_num});
        holder && holder != node.self()) {
      return fail_setup(EOPNOTSUPP,
                        "QP {:#x} is another process's, and XRC domains do not span processes; "
                        "turn the program's use of XRC off",
                        wanted->qp_num);
    }
    std::unique_lock lock{openable().mutex};
    std::shared_ptr<QpOwner> owner = openable().qps[Qpn{wanted->qp_num}].lock();
    lock.unlock();
    if (owner == nullptr || owner->xrc_domain != xrc->domain) {
      return fail(EINVAL, "this process has no QP {:#x} in that XRC domain", wanted->qp_num);
    }
    auto qp = std::make_unique<QueuePair>(*TRY(checked(context)), std::move(owner));
    qp->xrc = verbs::Use{xrc};
    if ((wanted->comp_mask & IBV_QP_OPEN_ATTR_CONTEXT) != 0)
      qp->qp_base.qp_context = wanted->qp_context;
    return &qp.release()->qp_base;
  });
}

}  // namespace

QpOwner::~QpOwner() {
  if (qp != nullptr) device_.withdraw(*qp);
}

void QpOwner::add(QueuePair& handle) {
  const std::lock_guard lock{qp->mutex};
  handles_.push_back(&handle);
}

void QpOwner::remove(QueuePair& handle) {
  const std::lock_guard lock{qp->mutex};
  handles_.erase(std::ranges::find(handles_, &handle));
}

void QpOwner::on_event(ibv_event_type type) {
  for (QueuePair* handle : handles_) handle->async.raise(type);
}

QueuePair::QueuePair(Context& owner, std::shared_ptr<QpOwner> opened)
    : ibv_qp_ex{},
      Owned(owner.inventory, Kind::queue_pair),
      holder(std::move(opened)),
      shared(*holder->qp),
      async(owner, {.qp = &qp_base}) {
  qp_base.context = &owner.context;
  qp_base.handle = qp_base.qp_num = raw(shared.endpoint.number());
  qp_base.qp_type = shared.endpoint.type();
  holder->add(*this);
}

QueuePair::~QueuePair() { let_go(); }

void QueuePair::let_go() {
  if (holder != nullptr) std::exchange(holder, nullptr)->remove(*this);
}

void install_qp_creation_calls(Context& context) {
  context.create_qp_ex = create_extended_qp;
  context.open_qp = open_qp;
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* init) {
  return with_pointer(__func__, [&]() -> Result<ibv_qp*> {
    if (pd == nullptr || init == nullptr) return fail(EINVAL, "an argument is null");
    return &TRY(create_qp(pd->context, pd, nullptr, *init)).release()->qp_base;
  });
}

int ibv_destroy_qp(ibv_qp* handle) {
  return with_error_number(__func__, [&]() -> Result<> {
    QueuePair* qp = TRY(checked(handle));
    if (ours(handle->context).engine.device().is_attached(qp->shared)) {
      return fail(
          EBUSY,
          "the QP is still attached to a multicast group; detach it, or leave the group, first");
    }
    // Whoever holds one of its events may yet query it.
    const std::shared_ptr<QpOwner> owner = qp->holder;
    qp->let_go();
    qp->async.retire("ibv_destroy_qp");
    delete qp;
    return {};
  });
}

}  // extern "C"
}  // namespace verbena::ibverbs
