#include <bit>

#include "ibverbs/objects.h"

namespace verbena::ibverbs {
namespace {

Result<ibv_ah*> create_ah(ibv_pd* pd, const ibv_ah_attr* attributes) {
  TRY(not_null(attributes));
  const verbs::Route route = TRY(TRY(engine_of(pd))->device().route_of(*attributes));
  return new AddressHandle{
      ours(pd->context),
      {{.context = pd->context, .pd = pd}, verbs::Use{&ours(pd).domain()}, route}};
}

/// The address that answers a received datagram.
Result<ibv_ah_attr> reply_address(ibv_context* context, std::uint8_t port, const ibv_wc* completion,
                                  const ibv_grh* grh) {
  const engine::Port& own = TRY(engine_of(context))->port();
  TRY(not_null(completion));
  ibv_ah_attr reply{.dlid = completion->slid,
                    .sl = completion->sl,
                    .src_path_bits = completion->dlid_path_bits,
                    .port_num = port};
  if ((completion->wc_flags & IBV_WC_GRH) == 0) return reply;

  TRY(not_null(grh));
  const auto came = wire::decode_grh(*reinterpret_cast<const wire::Grh*>(grh));
  if (!came) return fail(EPROTONOSUPPORT, "the GRH is neither an IPv4 nor an IPv6 header");
  reply.is_global = 1;
  reply.grh = {.dgid = std::bit_cast<ibv_gid>(came->source),
               .flow_label = came->flow_label,
               .sgid_index = TRY(own.reply_gid_index(*came)),
               .hop_limit = came->hop_limit,
               .traffic_class = came->traffic_class};
  return reply;
}

}  // namespace

extern "C" {

ibv_ah* ibv_create_ah(ibv_pd* pd, ibv_ah_attr* attributes) {
  return with_pointer(__func__, [&] { return create_ah(pd, attributes); });
}

int ibv_init_ah_from_wc(ibv_context* context, std::uint8_t port, ibv_wc* completion, ibv_grh* grh,
                        ibv_ah_attr* attributes) {
  return with_errno(__func__, [&]() -> Result<> {
    TRY(not_null(attributes));
    *attributes = TRY(reply_address(context, port, completion, grh));
    return {};
  });
}

ibv_ah* ibv_create_ah_from_wc(ibv_pd* pd, ibv_wc* completion, ibv_grh* grh, std::uint8_t port) {
  return with_pointer(__func__, [&]() -> Result<ibv_ah*> {
    TRY(not_null(pd));
    const ibv_ah_attr reply = TRY(reply_address(pd->context, port, completion, grh));
    return create_ah(pd, &reply);
  });
}

int ibv_destroy_ah(ibv_ah* ah) {
  return with_error_number(__func__, [&]() -> Result<> {
    delete TRY(checked(ah));
    return {};
  });
}

}  // extern "C"
}  // namespace verbena::ibverbs
