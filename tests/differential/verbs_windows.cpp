// Memory windows, and the invalidation of their keys.
#include "verbs_fixture.h"

namespace differential {
namespace {

// A link whose end `b` has a window, to be bound over bytes 8 to 15 of its memory.
struct Windowed : Link {
  explicit Windowed(ibv_mw_type type,
                    int region_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND)
      : region(b.region(region_access)), window(MUST(ibv_alloc_mw(b.pd, type))) {}

  void bind(std::uint64_t length = 8) {
    const ibv_mw_bind_info range{region, b.at_offset(8).address, length, IBV_ACCESS_REMOTE_WRITE};
    if (window->type == IBV_MW_TYPE_1) {
      ibv_mw_bind request{.wr_id = 1, .send_flags = IBV_SEND_SIGNALED, .bind_info = range};
      MUST(ibv_bind_mw(b.qp, window, &request));
      key = window->rkey;
    } else {
      key = ibv_inc_rkey(key);
      Request request{{.wr_id = 1, .opcode = IBV_WR_BIND_MW, .send_flags = IBV_SEND_SIGNALED}};
      request.wr.bind_mw = {window, key, range};
      MUST(b.post(request));
    }
    show_completion(b.sent);
  }

  void write(std::uint32_t with_key, std::uint32_t length = 8) const {
    MUST(a.post(a.write(2, {b.at_offset(8).address, with_key}, length)));
    show_completion(a.sent);
  }

  ibv_mr* region;
  ibv_mw* window;
  std::uint32_t key = window->rkey;
};

SCENARIO(window_grants_its_range) {
  for (const auto type : {IBV_MW_TYPE_1, IBV_MW_TYPE_2}) {
    Windowed w{type};
    w.bind();
    w.write(w.key);
    w.write(w.key, 9);
    w.b.show_memory(24);
  }
}

SCENARIO(window_grants_only_its_rights) {
  Windowed w{IBV_MW_TYPE_1};
  w.bind();
  MUST(w.a.post(w.a.read(2, {w.b.at_offset(8).address, w.key})));
  show_completion(w.a.sent);
}

SCENARIO(window_unbound) {
  const Windowed w{IBV_MW_TYPE_1};
  w.write(w.key);
}

SCENARIO(window_rebound_retires_key) {
  Windowed w{IBV_MW_TYPE_1};
  w.bind();
  const std::uint32_t old_key = w.key;
  w.bind();
  w.write(w.key);
  w.write(old_key);
}

SCENARIO(window_deallocated) {
  Windowed w{IBV_MW_TYPE_2};
  w.bind();
  SEE(ibv_dealloc_mw(w.window));
  w.write(w.key);
}

SCENARIO(window_invalidated_locally) {
  Windowed w{IBV_MW_TYPE_2};
  w.bind();
  Request request{{.wr_id = 3, .opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED}};
  request.wr.invalidate_rkey = w.key;
  MUST(w.b.post(request));
  show_completion(w.b.sent);
  w.write(w.key);
}

SCENARIO(window_invalidated_by_send) {
  Windowed w{IBV_MW_TYPE_2};
  w.bind();
  MUST(w.b.receive(4));
  Request request = w.a.send(3);
  request.wr.opcode = IBV_WR_SEND_WITH_INV;
  request.wr.invalidate_rkey = w.key;
  MUST(w.a.post(request));
  show_completion(w.a.sent);
  const ibv_wc wc = show_completion(w.b.received);
  SHOW((wc.wc_flags & IBV_WC_WITH_INV) != 0);
  SHOW(wc.invalidated_rkey == w.key);
  w.write(w.key);
}

SCENARIO(window_over_region_that_forbids_it) {
  Windowed{IBV_MW_TYPE_1, IBV_ACCESS_LOCAL_WRITE}.bind();
}

SCENARIO(window_beyond_region) { Windowed{IBV_MW_TYPE_2}.bind(memory_size); }

SCENARIO(window_holds_region) {
  Windowed w{IBV_MW_TYPE_1};
  w.bind();
  SEE(ibv_dereg_mr(w.region));
}

}  // namespace
}  // namespace differential
