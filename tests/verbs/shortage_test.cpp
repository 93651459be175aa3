// Running out of memory or descriptors, at every point of a program's life, and passing the limits.

#include <arpa/inet.h>
#include <fcntl.h>
#include <rdma/rdma_cma.h>
#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <climits>
#include <cstring>
#include <thread>

#include "verbs/harness.h"

// The sanitizers have an allocator of their own.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SANITIZED
#endif
#endif

namespace harness {
namespace {

/// Once it is used up, every allocation of every thread fails.
std::atomic<long> allocations_left{LONG_MAX};

#ifndef SANITIZED
bool may_allocate() { return allocations_left-- > 0 || (errno = ENOMEM) == 0; }

// NOLINTBEGIN(bugprone-reserved-identifier): the names are libc's
extern "C" void* __libc_malloc(std::size_t);
extern "C" void* __libc_calloc(std::size_t, std::size_t);
extern "C" void* __libc_memalign(std::size_t, std::size_t);
// NOLINTEND(bugprone-reserved-identifier)
#endif

}  // namespace

#ifndef SANITIZED
extern "C" void* malloc(std::size_t size) noexcept {
  return may_allocate() ? __libc_malloc(size) : nullptr;
}
extern "C" void* calloc(std::size_t count, std::size_t size) noexcept {
  return may_allocate() ? __libc_calloc(count, size) : nullptr;
}
extern "C" void* aligned_alloc(std::size_t alignment, std::size_t size) noexcept {
  return may_allocate() ? __libc_memalign(alignment, size) : nullptr;
}
#endif

namespace {

using Relief = std::function<void()>;

void must(bool succeeded) {
  if (!succeeded) throw std::system_error{errno, std::generic_category()};
}

// The background thread has no caller to tell, so its work may wait until the shortage is over.
void use_verbs(const Relief& relieve) {
  Side a{{.bytes = 64}}, b{{.bytes = 64}};
  connect(a, b);
  must((errno = b.post_receive(0, 8)) == 0);
  must((errno = ibv_req_notify_cq(b.cq, 0)) == 0);
  for (const ibv_wr_opcode opcode : {IBV_WR_SEND, IBV_WR_RDMA_READ}) {
    must((errno = a.post(opcode, 0, 8)) == 0);
    const auto began = std::chrono::steady_clock::now();
    ibv_wc completion{};
    while (ibv_poll_cq(a.cq, 1, &completion) != 1) {
      const auto waited = std::chrono::steady_clock::now() - began;
      if (waited > 30ms) relieve();
      ASSERT_LT(waited, 20s) << "a request never completed";
    }
    errno = ENOMEM;
    must(completion.status == IBV_WC_SUCCESS);
  }
}

void use_rdma_cm(const Relief& /*relieve*/) {
  using Id = std::unique_ptr<rdma_cm_id, decltype(&rdma_destroy_ep)>;
  const auto create = [] {
    rdma_cm_id* id = nullptr;
    must(rdma_create_id(nullptr, &id, nullptr, RDMA_PS_TCP) == 0);
    return Id{id, rdma_destroy_ep};
  };
  sockaddr_in address{AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
  const Id listener = create(), client = create();
  must(rdma_bind_addr(listener.get(), reinterpret_cast<sockaddr*>(&address)) == 0);
  must(rdma_listen(listener.get(), 1) == 0);
  must(rdma_resolve_addr(client.get(), nullptr, rdma_get_local_addr(listener.get()), 1000) == 0);
  must(rdma_resolve_route(client.get(), 1000) == 0);
  ibv_qp_init_attr init{.cap = {4, 4, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  must(rdma_create_qp(client.get(), nullptr, &init) == 0);
}

/// Runs `use` in one new process after another, each with one more of something than the last,
/// until one has had enough. Each must get one of `errors`, and then work once it has plenty.
void starve(void (*use)(const Relief&), Relief (*ration)(int), std::initializer_list<int> errors) {
  for (int allowed = 0;; ++allowed) {
    Child child{[&](Line& line) {
      alarm(60);
      const Relief relieve = ration(allowed);
      int error = 0;
      try {
        use([&] {
          relieve();
          error = *errors.begin();
        });
      } catch (const std::system_error& failure) {
        error = failure.code().value();
      } catch (const std::bad_alloc&) {
        error = errno;
      }
      relieve();
      EXPECT_TRUE(error == 0 || std::ranges::count(errors, error) == 1) << std::strerror(error);
      use([] {});
      line.say(error);
    }};
    ASSERT_TRUE(child.finish()) << "with " << allowed;
    if (child.hear<int>() != 0) continue;
    EXPECT_GT(allowed, 4) << "nothing ran out";
    return;
  }
}

Relief ration_descriptors(int allowed) {
  rlimit plenty{};
  getrlimit(RLIMIT_NOFILE, &plenty);
  // The limit is on their numbers, so the gaps are filled first.
  constexpr int floor = 100;
  while (dup(STDIN_FILENO) < floor - 1) continue;
  const rlimit few{static_cast<rlim_t>(floor + allowed), plenty.rlim_max};
  setrlimit(RLIMIT_NOFILE, &few);
  return [plenty] { setrlimit(RLIMIT_NOFILE, &plenty); };
}

TEST(Shortage, OfDescriptorsPassesInVerbs) { starve(use_verbs, ration_descriptors, {EMFILE}); }
TEST(Shortage, OfDescriptorsPassesInRdmaCm) { starve(use_rdma_cm, ration_descriptors, {EMFILE}); }

#ifndef SANITIZED
Relief ration_memory(int allowed) {
  allocations_left = allowed;
  return [] { allocations_left = LONG_MAX; };
}

// EAGAIN is how a thread fails to start.
TEST(Shortage, OfMemoryPassesInVerbs) { starve(use_verbs, ration_memory, {ENOMEM, EAGAIN}); }
TEST(Shortage, OfMemoryPassesInRdmaCm) { starve(use_rdma_cm, ration_memory, {ENOMEM, EAGAIN}); }
#endif

TEST(Limits, EachSizeThatIsReportedWorksAndOneMoreIsRefused) {
  Side side;
  ibv_device_attr most{};
  ASSERT_EQ(ibv_query_device(side.context, &most), 0);
  const auto holds_at = [](const char* what, std::uint32_t limit, auto create) {
    EXPECT_NE(create(limit), nullptr) << what;
    EXPECT_EQ(create(limit + 1), nullptr) << what;
    EXPECT_EQ(errno, EINVAL) << what;
  };
  const auto qp_with = [&](std::uint32_t ibv_qp_cap::* size) {
    return [&side, size](std::uint32_t wanted) {
      ibv_qp_init_attr init{.send_cq = side.cq, .recv_cq = side.cq, .qp_type = IBV_QPT_RC};
      init.cap.*size = wanted;
      return ibv_create_qp(side.pd, &init);
    };
  };
  holds_at("sends", most.max_qp_wr, qp_with(&ibv_qp_cap::max_send_wr));
  holds_at("receives", most.max_qp_wr, qp_with(&ibv_qp_cap::max_recv_wr));
  holds_at("gather", most.max_sge, qp_with(&ibv_qp_cap::max_send_sge));
  holds_at("scatter", most.max_sge, qp_with(&ibv_qp_cap::max_recv_sge));
  holds_at("inline", 1024, qp_with(&ibv_qp_cap::max_inline_data));
  holds_at("CQ", most.max_cqe, [&](std::uint32_t wanted) {
    return ibv_create_cq(side.context, static_cast<int>(wanted), nullptr, nullptr, 0);
  });
  holds_at("SRQ", most.max_srq_wr, [&](std::uint32_t wanted) {
    ibv_srq_init_attr init{.attr = {wanted, 1, 0}};
    return ibv_create_srq(side.pd, &init);
  });
}

TEST(Limits, MulticastGroupsRunOutWhereTheDeviceSaysAndComeBack) {
  const Side side{{.type = IBV_QPT_UD}};
  ibv_device_attr most{};
  ibv_query_device(side.context, &most);
  const auto group = [](int n) {
    return ibv_gid{{0xff, 0x0e, static_cast<std::uint8_t>(n >> 8), static_cast<std::uint8_t>(n)}};
  };
  const ibv_gid first = group(0), extra = group(most.max_mcast_grp);
  for (int n = 0; n < most.max_mcast_grp; ++n) {
    const ibv_gid gid = group(n);
    ASSERT_EQ(ibv_attach_mcast(side.qp, &gid, 0), 0);
  }
  EXPECT_EQ(ibv_attach_mcast(side.qp, &extra, 0), ENOMEM);
  EXPECT_EQ(ibv_detach_mcast(side.qp, &first, 0), 0);
  EXPECT_EQ(ibv_attach_mcast(side.qp, &extra, 0), 0);
}

TEST(Limits, KeysRunOutWhereTheDeviceSaysAndComeBack) {
  Child child{[](Line&) {
    Side side;
    ibv_device_attr most{};
    ibv_query_device(side.context, &most);
    int count = 1;
    while (ibv_alloc_mw(side.pd, IBV_MW_TYPE_1) != nullptr) ++count;
    EXPECT_EQ(errno, ENOMEM);
    EXPECT_EQ(count, most.max_mw);
    ibv_dereg_mr(side.mr);
    EXPECT_NE(ibv_alloc_mw(side.pd, IBV_MW_TYPE_1), nullptr);
  }};
  EXPECT_TRUE(child.finish());
}

}  // namespace
}  // namespace harness
