// The calls that no Debian 12 program makes: those of newer releases, and the kernel's conversions.

#include <dlfcn.h>
#include <fcntl.h>
#include <infiniband/sa.h>
#include <rdma/ib_user_sa.h>

#include <cstring>

#include "verbs/harness.h"

namespace harness {
namespace {

/// As a program that was linked against that version finds it.
template <class Function>
Function* call_of(const char* version, const char* name, void* library = RTLD_DEFAULT) {
  void* found = dlvsym(library, name, version);
  if (found == nullptr) throw std::runtime_error{name};
  return reinterpret_cast<Function*>(found);
}

/// ibv_mr_init_attr, of rdma-core 65.
struct RegionAttributes {
  enum : std::uint8_t { with_iova = 1, with_address = 2, with_fd = 4 };
  std::size_t length;
  int access;
  std::uint64_t mask, iova;
  void* address;
  int fd;
  std::uint64_t fd_offset;
  void *dma_handle, *buffer;
};

TEST(Newer, ARegionMayHaveAnotherAddressForItsPeers) {
  const auto make = call_of<ibv_mr*(ibv_pd*, RegionAttributes*)>("IBVERBS_1.15", "ibv_reg_mr_ex");
  Side a, b;
  connect(a, b);
  RegionAttributes wanted{64, all_access, RegionAttributes::with_iova, 0x7000, &b.buffer[100]};
  EXPECT_EQ(make(b.pd, &wanted), nullptr);
  EXPECT_EQ(errno, EINVAL);
  wanted.mask |= RegionAttributes::with_address;
  const ibv_mr* region = make(b.pd, &wanted);
  ASSERT_NE(region, nullptr);
  a.peer.address = 0x7000;
  a.peer.rkey = region->rkey;
  fill(a.buffer, 3);
  ASSERT_EQ(a.run(IBV_WR_RDMA_WRITE, 0, 64), IBV_WC_SUCCESS);
  EXPECT_TRUE(is_filled({&b.buffer[100], 64}, 3));

  wanted.mask |= RegionAttributes::with_fd;
  EXPECT_EQ(make(b.pd, &wanted), nullptr);
  EXPECT_EQ(errno, EOPNOTSUPP);
}

TEST(Newer, ABuffersRegionMustLieInsideItAndShareItsDomain) {
  const char* version = "IBVERBS_1.17";
  const auto allocate = call_of<char*(ibv_pd*, std::size_t, void**)>(version, "ibv_alloc_buf");
  const auto make =
      call_of<ibv_mr*(ibv_pd*, void*, void*, std::size_t, int)>(version, "ibv_reg_buf_mr");
  const Side side, other;
  void* buffer = nullptr;
  char* memory = allocate(side.pd, 8192, &buffer);
  ASSERT_NE(memory, nullptr);
  EXPECT_EQ(make(side.pd, buffer, memory + 1, 8192, all_access), nullptr);
  EXPECT_EQ(make(side.pd, buffer, memory - 1, 8, all_access), nullptr);
  EXPECT_EQ(make(other.pd, buffer, memory, 8, all_access), nullptr);
  ibv_mr* region = make(side.pd, buffer, memory + 1, 8191, all_access);
  ASSERT_NE(region, nullptr);
  EXPECT_EQ(region->addr, memory + 1);
  ibv_dereg_mr(region);
  call_of<void(void*)>(version, "ibv_free_buf")(buffer);
}

TEST(Newer, ThePortsSpeedIsThatOfItsLanes) {
  const auto query = call_of<int(ibv_context*, std::uint32_t, std::uint64_t*)>(
      "IBVERBS_1.16", "ibv_query_port_speed");
  const Side side;
  std::uint64_t speed = 0;
  EXPECT_EQ(query(side.context, 1, &speed), 0);
  EXPECT_EQ(speed, 1000);
  EXPECT_EQ(query(side.context, 257, &speed), EINVAL);
}

/// The system's own library, beside ours.
void* stock_library() {
  static void* const library = dlmopen(LM_ID_NEWLM, SYSTEM_IBVERBS, RTLD_NOW);
  return library != nullptr ? library : throw std::runtime_error{dlerror()};
}

template <class To, class From>
void expect_stock_conversion(const char* name) {
  std::array<std::array<std::uint8_t, sizeof(To)>, 2> results{};
  From from{};
  fill({reinterpret_cast<std::uint8_t*>(&from), sizeof from}, 11);
  for (auto result = results.begin();
       void* library : {static_cast<void*>(RTLD_DEFAULT), stock_library()}) {
    To to;
    std::memset(&to, 0, sizeof to);
    call_of<void(To*, From*)>("IBVERBS_1.0", name, library)(&to, &from);
    std::memcpy(result++->data(), &to, sizeof to);
  }
  EXPECT_EQ(results[0], results[1]) << name;
}

TEST(Conversions, AreThoseOfTheSystemsLibrary) {
  expect_stock_conversion<ibv_qp_attr, ib_uverbs_qp_attr>("ibv_copy_qp_attr_from_kern");
  expect_stock_conversion<ibv_sa_path_rec, ib_user_path_rec>("ibv_copy_path_rec_from_kern");
  expect_stock_conversion<ib_user_path_rec, ibv_sa_path_rec>("ibv_copy_path_rec_to_kern");

  const auto stock = call_of<int(int)>("IBVERBS_1.1", "ibv_rate_to_mbps", stock_library());
  ASSERT_NE(reinterpret_cast<void*>(stock), reinterpret_cast<void*>(&ibv_rate_to_mbps));
  for (int rate = 0; rate <= IBV_RATE_25_GBPS; ++rate)
    EXPECT_EQ(ibv_rate_to_mbps(static_cast<ibv_rate>(rate)), stock(rate)) << rate;
}

TEST(Xrc, AnotherProcesssQpIsRefusedAsUnsupported) {
  const auto open_domain = [](const Side& side) {
    ibv_xrcd_init_attr init{IBV_XRCD_INIT_ATTR_FD | IBV_XRCD_INIT_ATTR_OFLAGS, -1, O_CREAT};
    return ibv_open_xrcd(side.context, &init);
  };
  const auto open_qp = [](ibv_xrcd* domain, std::uint32_t number) {
    ibv_qp_open_attr wanted{
        .comp_mask = IBV_QP_OPEN_ATTR_NUM | IBV_QP_OPEN_ATTR_XRCD | IBV_QP_OPEN_ATTR_TYPE,
        .qp_num = number,
        .xrcd = domain,
        .qp_type = IBV_QPT_XRC_RECV};
    return ibv_open_qp(domain->context, &wanted);
  };
  const Side side;
  ibv_qp_init_attr_ex init{
      .qp_type = IBV_QPT_XRC_RECV, .comp_mask = IBV_QP_INIT_ATTR_XRCD, .xrcd = open_domain(side)};
  const std::uint32_t number = ibv_create_qp_ex(side.context, &init)->qp_num;
  EXPECT_NE(open_qp(init.xrcd, number), nullptr);
  Child child{[&](Line&) {
    const Side own;
    EXPECT_EQ(open_qp(open_domain(own), number), nullptr);
    EXPECT_EQ(errno, EOPNOTSUPP);
  }};
  EXPECT_TRUE(child.finish());
}

}  // namespace
}  // namespace harness
