#include "engine/control.h"

#include "base/clock.h"
#include "base/random.h"
#include "base/settings.h"
#include "node/names.h"
#include "node/requests.h"
#include "node/socket.h"

namespace verbena::engine {

Result<std::unique_ptr<Control>> Control::create(Reactor& reactor) {
  auto control = std::make_unique<Control>(reactor);
  const node::Names names{setting(Setting::node).value_or("")};
  control->listener_ = TRY(node::listen_at(names.control(Random::from_system().next())));
  TRY(reactor.watch_edges(control->listener_.get(), [self = control.get()] { self->admit(); }));
  return control;
}

void Control::abandon() {
  listener_ = {};
  askers_ = {};
}

void Control::admit() {
  while (Result<Fd> accepted = node::accept_from(listener_.get())) {
    Fd& asker = askers_[admitted_++ % askers_.size()];
    dismiss(asker);
    if (!reactor_.watch(accepted->get(), [this, &asker] { answer(asker); })) continue;
    asker = std::move(*accepted);
    answer(asker);
  }
}

void Control::answer(Fd& asker) {
  const Result<node::Request> request = node::receive_request(asker.get());
  if (!request && request.error().code == EAGAIN) return;
  if (request) {
    const auto handler = handlers_.find(request->front());
    std::ignore = node::send_answer(asker.get(),
                                    handler != handlers_.end()
                                        ? handler->second(std::span{*request}.subspan(1))
                                        : fail(EOPNOTSUPP, "it runs verbena " VERBENA_VERSION
                                                           ", which does not know this request"));
  }
  dismiss(asker);
}

void Control::dismiss(Fd& asker) {
  if (asker) reactor_.unwatch(asker.get());
  asker = {};
}

}  // namespace verbena::engine
