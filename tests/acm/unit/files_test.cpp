#include <gtest/gtest.h>
#include <ifaddrs.h>
#include <net/if_arp.h>
#include <netinet/in.h>
#include <netpacket/packet.h>

#include "acm/configuration.h"
#include "acm/ipoib.h"
#include "acm/route_file.h"
#include "acm/unit/scratch.h"

namespace verbena::acm {
namespace {

struct Files : testing::Test {
  wire::AcmAddress address(std::string_view text) { return *wire::AcmAddress::parse(text); }

  /// The text as other editors and people would have saved it.
  static std::vector<std::string> variants_of(const std::string& clean) {
    const auto replaced = [&](char from, std::string_view to) {
      std::string text;
      for (const char c : clean) text += c == from ? std::string{to} : std::string{c};
      return text;
    };
    std::string upper = clean;
    for (char& c : upper) c = std::toupper(c);
    return {replaced('\n', "\r\n"),           replaced('\n', "\r"),
            replaced('\n', "  # why\n\n  "),  replaced(' ', "\t"),
            "\xef\xbb\xbf" + clean,           upper,
            clean.substr(0, clean.size() - 1)};
  }

  Scratch scratch;
  std::vector<std::string> problems;
  Complain complain = [this](const std::string& text) {
    problems.push_back(text.substr(scratch.path.size() + 1));
  };
};

TEST_F(Files, OptionsReadTheSameHoweverTheyAreSaved) {
  const std::string clean =
      "server_mode loop\ntimeout 500\nacme_plus_kernel_only yes\nroute_timeout 5\naddr_timeout -1\n"
      "route_prot acm\nroute_preload opensm_full_v1\naddr_preload no\nmin_mtu 4096\nmin_rate "
      "56\nsa_depth 0x10\n";
  const Options expected{.server_mode = Options::ServerMode::loopback,
                         .acme_plus_kernel_only = true,
                         .timeout = 500ms,
                         .sa_depth = 16,
                         .addr_timeout = Duration::max(),
                         .route_by_multicast = true,
                         .route_timeout = 5min,
                         .route_preload = Options::RoutePreload::file,
                         .min_mtu = 5,
                         .min_rate = 12};
  EXPECT_TRUE(read_options(scratch.write("o", clean), complain) == expected);
  for (const std::string& text : variants_of(clean)) {
    EXPECT_TRUE(read_options(scratch.write("o", text), complain) == expected) << text;
  }
  EXPECT_EQ(problems, std::vector<std::string>{});
}

TEST_F(Files, ABadOptionIsNamedAndChangesNothing) {
  const auto options =
      read_options(scratch.write("o",
                                 "# x\r\ntimeout 2s\r\nserver_mode tcp\r\nretires "
                                 "3\r\nsa_depth\r\nmin_mtu 1500\r\nprovider x\r\n"),
                   complain);
  EXPECT_TRUE(options == Options{});
  EXPECT_EQ(problems,
            (std::vector<std::string>{
                "o:2: timeout: '2s' is not a whole number from 1 to 600000",
                "o:3: server_mode: 'tcp' is not one of: unix, loop, open",
                "o:4: 'retires' is not an option of verbena acm", "o:5: sa_depth takes one value",
                "o:6: min_mtu: '1500' is not 256, 512, 1024, 2048 or 4096",
                "o:7: write `provider NAME PREFIX` or `provider NAME default`"}));
}

TEST_F(Files, ProvidersAreAssignedBySubnet) {
  const auto options = read_options(
      scratch.write("o", "provider a 0xFE80000000000001\nprovider b default\n"), complain);
  EXPECT_EQ(options->providers.at(0xfe80'0000'0000'0001), "a");
  EXPECT_EQ(options->default_provider, "b");
}

TEST_F(Files, AFileNameMayHaveBlanks) {
  EXPECT_EQ(read_options(scratch.write("o", "log_file /my logs/acm # why"), complain)->log_file,
            "/my logs/acm");
}

TEST_F(Files, WhatIsNotTextIsRefusedWhole) {
  using namespace std::string_literals;
  EXPECT_EQ(read_options(scratch.write("o", "\xff\xfet\0i\0"s), complain).error().code, EILSEQ);
  EXPECT_EQ(read_options(scratch.write("o", std::string(100'000, 'x')), complain).error().code,
            E2BIG);
  EXPECT_EQ(read_options(scratch.path, complain).error().code, EISDIR);
  EXPECT_EQ(Configuration::read(scratch.path + "/none", {}, complain).error().code, ENOENT);
}

TEST_F(Files, HostsReadTheSameHoweverTheyAreSaved) {
  const std::string clean =
      "node7 fe80::2:0:a:1\n192.0.2.7 fe80::2:0:a:1\n2001:db8::b fe80::2:0:b:1\n";
  const Gid a = address("fe80::2:0:a:1").ip();
  const Hosts expected{{address("node7"), a},
                       {address("192.0.2.7"), a},
                       {address("2001:db8::b"), address("fe80::2:0:b:1").ip()}};
  for (const std::string& text : variants_of(clean))
    EXPECT_TRUE(read_hosts(scratch.write("h", text), complain) == expected) << text;
  EXPECT_EQ(problems, std::vector<std::string>{});
}

TEST_F(Files, BadHostsAreNamed) {
  const auto hosts = read_hosts(
      scratch.write("h", "a fe80::1\nA fe80::2\nb 10.0.0.1\n10.0.0.256 fe80::1\nc\na fe80::1\n"),
      complain);
  EXPECT_EQ(hosts->size(), 1U);
  EXPECT_EQ(problems, (std::vector<std::string>{
                          "h:2: A already has the GID fe80::1", "h:3: '10.0.0.1' is not a GID",
                          "h:4: '10.0.0.256' is not an IP address", "h:5: write `ADDRESS GID`"}));
}

TEST_F(Files, AssignmentsTakeHexPkeysAndIpAddressesOnlyIfAllowed) {
  const std::string file =
      scratch.write("a", "Node mlx5_0 1 default\nother mlx5_0 2 8001\n192.0.2.1 mlx5_0 1 0xffff\n");
  const auto lines = read_assignments(file, false, complain);
  EXPECT_TRUE(lines == (std::vector<Assignment>{
                           {{address("node"), "Node"}, "mlx5_0", 1, Pkey{}, 1},
                           {{address("other"), "other"}, "mlx5_0", 2, Pkey{0x8001}, 2}}));
  EXPECT_EQ(problems, std::vector<std::string>{
                          "a:3: an IP address here needs the option `support_ips_in_addr_cfg 1`"});
  EXPECT_EQ(read_assignments(file, true, complain)->size(), 3U);
}

TEST_F(Files, RoutesComeFromThisPortsPartOnly) {
  const std::string clean =
      "Channel Adapter 0x000000000000000a, base LID 2, LMC 1, port 1\n0x0004 : 9 : 4 : 3\n"
      "Channel Adapter 0x000000000000000b, base LID 4, LMC 1, port 1\n# LID : SL : MTU : RATE\n"
      "0x0002 : 1 : 5 : 7\n0x0003 : 2 : 132 : 131\n0x0006 : UNREACHABLE\n"
      "Switch 0x000000000000000c, base LID 6, LMC 0, port 0\n0x0002 : 8 : 4 : 3\n";
  wire::PathRecord from{.sgid = address("fe80::b").ip(), .slid = Lid{4}};
  for (const std::string& text : variants_of(clean)) {
    const auto routes = read_routes(scratch.write("r", text), from, complain);
    ASSERT_EQ(routes->size(), 1U) << text;
    const Gid dgid = address("fe80::a").ip();
    EXPECT_EQ(routes->front(), (sa::Paths{{.dgid = dgid,
                                           .sgid = from.sgid,
                                           .dlid = Lid{2},
                                           .slid = Lid{4},
                                           .sl = 1,
                                           .mtu = 5,
                                           .rate = 7},
                                          {.dgid = dgid,
                                           .sgid = from.sgid,
                                           .dlid = Lid{3},
                                           .slid = Lid{4},
                                           .sl = 2,
                                           .mtu = 4,
                                           .rate = 3}}));
  }
  EXPECT_EQ(problems, std::vector<std::string>{});
  from.slid = Lid{8};
  EXPECT_EQ(read_routes(scratch.write("r", clean), from, complain).error().code, ESTALE);
}

TEST_F(Files, BadRoutesAreNamedInEveryPart) {
  check_routes(
      scratch.write("r",
                    "Switch 0xa, base LID 2, LMC 0, port 0\n2 : 0 : 6 : 3\n2 : 0 : 128 : 3\n"
                    "2 : 0 : 1 : 2\nSwitch 0xb, base LID 3, LMC 0, port 0\n2 : 0 : 4 : 1\n"
                    "2 : 0 : 4 : 25\n2 : 0 : 5 : 24\n9 : 0 : 4 : 3\n"),
      complain);
  check_routes(scratch.write("other", "2 : 0 : 4 : 3\n"), complain);
  check_routes(scratch.path + "/none", complain);
  EXPECT_EQ(problems, (std::vector<std::string>{
                          "r:2: '6' is not an MTU code, from 1 (256 bytes) to 5 (4096)",
                          "r:3: '128' is not an MTU code, from 1 (256 bytes) to 5 (4096)",
                          "r:6: '1' is not a rate code, from 2 to 24",
                          "r:7: '25' is not a rate code, from 2 to 24",
                          "r: no heading names the port with LID 9",
                          "other has no heading, so it is not OpenSM's full dump",
                          "none: No such file or directory"}));
}

TEST_F(Files, IpoibAddressesGetTheirPortAndPartition) {
  struct Link {
    sockaddr_ll start{.sll_family = AF_PACKET, .sll_hatype = ARPHRD_INFINIBAND, .sll_halen = 20};
    std::array<std::uint8_t, 16> rest{};
    explicit Link(const Gid& gid) {
      std::memcpy(reinterpret_cast<char*>(this) + 16, &gid, sizeof gid);
    }
  } own{address("fe80::2:0:7:1").ip()}, broadcast{address("ff12:401b:8001::ffff:ffff").ip()};
  sockaddr_in ip{AF_INET, 0, {htonl(0xc0000207)}};
  const auto as_address = [](auto& any) { return reinterpret_cast<sockaddr*>(&any); };
  std::string link = "ib0.8001", alias = "ib0.8001:1", other = "eth0";
  ifaddrs third{.ifa_name = other.data(), .ifa_addr = as_address(ip)};
  ifaddrs second{.ifa_next = &third, .ifa_name = alias.data(), .ifa_addr = as_address(ip)};
  const ifaddrs first{.ifa_next = &second,
                      .ifa_name = link.data(),
                      .ifa_addr = as_address(own),
                      .ifa_ifu = {as_address(broadcast)}};
  EXPECT_TRUE(ipoib_addresses(&first) ==
              (std::vector<IpoibAddress>{{address("192.0.2.7").ip(), address("fe80::2:0:7:1").ip(),
                                          Pkey{0x8001}, alias}}));
}

}  // namespace
}  // namespace verbena::acm
