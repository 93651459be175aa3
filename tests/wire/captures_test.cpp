// The layouts against the kernel's own packets, and against tshark's reading of them.

#include <glob.h>
#include <gtest/gtest.h>

#include <map>
#include <set>
#include <sstream>

#include "support/capture.h"
#include "wire/cm.h"
#include "wire/ip_cm.h"

namespace verbena::wire {
namespace {

using testing::CapturedPacket;

std::vector<std::string> capture_files() {
  glob_t found{};
  glob(CAPTURES "/*.pcap", 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

std::vector<CapturedPacket> all_packets() {
  std::vector<CapturedPacket> packets;
  for (const std::string& path : capture_files()) {
    std::ranges::move(testing::read_capture(path), std::back_inserter(packets));
  }
  return packets;
}

template <class Message>
Message first_in(const std::string& name) {
  for (const CapturedPacket& packet : testing::read_capture(CAPTURES "/" + name + ".pcap")) {
    const auto mad = packet.mad();
    if (mad && cm_attribute(header_of(*mad)) == Message::attribute) return body_of<Message>(*mad);
  }
  throw std::runtime_error(name + " has no such message");
}

TEST(Captures, EveryPacketEncodesAgainToTheSameBytes) {
  const std::vector<CapturedPacket> packets = all_packets();
  EXPECT_EQ(packets.size(), 153);
  std::set<CmAttribute> messages;
  for (const CapturedPacket& packet : packets) {
    SCOPED_TRACE(&packet - packets.data());
    Headers headers{};
    const std::size_t size = decode_headers(packet.transport(), headers);
    ASSERT_NE(size, 0);
    std::array<std::uint8_t, max_header_size> again{};
    ASSERT_EQ(encode_headers(headers, again.data()), again.data() + size);
    EXPECT_TRUE(std::ranges::equal(Bytes{again}.first(size), packet.transport().first(size)));

    const auto mad = packet.mad();
    ASSERT_EQ(mad.has_value(), headers.bth.dest_qp == management_qpn);
    if (!mad) continue;
    const MadHeader header = header_of(*mad);
    EXPECT_TRUE(visit_cm(*mad, [&](const auto& message) {
      messages.insert(message.attribute);
      EXPECT_EQ(make_cm_mad(header.tid, message, header.modifier), *mad);
    }));
  }
  EXPECT_EQ(messages.size(), 9) << "all but LAP and APR, which RoCE does not use";
}

// tshark does not look inside these three.
TEST(Captures, MraAndSidrHoldWhatTheProgramsAskedFor) {
  const auto mra = first_in<Mra>("mra-slow-accept");
  EXPECT_EQ(mra.remote_id, first_in<Req>("mra-slow-accept").local_id);
  EXPECT_EQ(mra.local_id, first_in<Rep>("mra-slow-accept").local_id);
  EXPECT_EQ(mra.answered, Answered::req);
  EXPECT_EQ(mra.service_timeout, 24);

  const auto request = first_in<SidrReq>("sidr-udaddy");
  const auto reply = first_in<SidrRep>("sidr-udaddy");
  EXPECT_EQ(request.service_id, ip_service_id(0x0111, 7174));
  EXPECT_EQ(request.pkey, default_pkey);
  EXPECT_EQ(reply.request_id, request.request_id);
  EXPECT_EQ(reply.service_id, request.service_id);
  EXPECT_EQ(reply.status, SidrStatus::valid);
  Headers first_send{};
  decode_headers(testing::read_capture(CAPTURES "/sidr-udaddy.pcap")[2].transport(), first_send);
  EXPECT_EQ(reply.qpn, first_send.bth.dest_qp);
  EXPECT_EQ(reply.qkey, first_send.deth.qkey);
  EXPECT_EQ(first_in<SidrRep>("sidr-no-listener").status, SidrStatus::unsupported);
}

TEST(Captures, RequestsNameTheirPacketsAddresses) {
  for (const std::string name : {"rping-ipv4", "rping-ipv6"}) {
    const CapturedPacket packet = testing::read_capture(CAPTURES "/" + name + ".pcap").front();
    const auto req = first_in<Req>(name);
    EXPECT_EQ(req.primary.local_gid, packet.source);
    EXPECT_EQ(req.primary.remote_gid, packet.destination);
    EXPECT_EQ(port_of(req.service_id), 7174);
    const IpCmHeader header = decode<IpCmHeader>(req.private_data).value();
    EXPECT_TRUE(header.is_valid());
    EXPECT_EQ(req.primary.flow_label, (header.source_port * 31 + 7174) % (1 << 20)) << "as Linux";
    EXPECT_EQ(header.source(), packet.source);
    EXPECT_EQ(header.destination(), packet.destination);
    EXPECT_EQ(header, IpCmHeader::between(packet.source, header.source_port, packet.destination));
  }
}

/// A packet's numbers under tshark's names.
class Reading : public std::map<std::string, std::uint64_t> {
 public:
  explicit Reading(const CapturedPacket& packet) {
    Headers headers{};
    decode_headers(packet.transport(), headers);
    add(headers);
    if (const auto mad = packet.mad()) {
      const MadHeader header = header_of(*mad);
      put("mad.", {{"transactionid", header.tid}, {"attributeid", header.attribute}});
      visit_cm(*mad, [&](const auto& message) { add(message); });
    }
  }

 private:
  struct Number {
    template <class T>
    Number(T number) : value(static_cast<std::uint64_t>(number)) {}
    Number(Psn psn) : value(psn.value()) {}
    std::uint64_t value;
  };

  void put(const std::string& prefix, std::initializer_list<std::pair<const char*, Number>> list) {
    for (const auto& [name, number] : list) emplace(prefix + name, number.value);
  }

  // clang-format off
  void add(const Headers& h) {
    put("bth.", {{"opcode", h.bth.opcode}, {"se", h.bth.solicited}, {"m", h.bth.migrated},
                 {"padcnt", h.bth.pad}, {"p_key", h.bth.pkey}, {"destqp", h.bth.dest_qp},
                 {"a", h.bth.ack_request}, {"psn", h.bth.psn}});
    if (h.has(trait::deth)) put("deth.", {{"q_key", h.deth.qkey}, {"srcqp", h.deth.source_qp}});
    if (h.has(trait::reth))
      put("reth.", {{"va", h.reth.address}, {"r_key", h.reth.rkey}, {"dmalen", h.reth.length}});
    if (h.has(trait::atomic_eth))
      put("", {{"reth.va", h.atomic.address}, {"reth.r_key", h.atomic.rkey},
               {"atomiceth.swapdt", h.atomic.swap_or_add}, {"atomiceth.cmpdt", h.atomic.compare}});
    if (h.has(trait::aeth))
      put("aeth.", {{"syndrome", raw(h.aeth.kind) << 5 | h.aeth.detail}, {"msn", h.aeth.msn}});
    if (h.has(trait::atomic_ack_eth)) put("atomicacketh.", {{"origremdt", h.atomic_ack.original}});
  }
  // tshark 4.0 misreads the flow label, which is checked above, and the packet rate.
  void add(const Req& m) {
    put("cm.req", {{"", m.local_id}});
    put("cm.req.", {
        {"serviceid", m.service_id}, {"localcaguid", m.ca_guid}, {"localqpn", m.qpn},
        {"responderres", m.responder_resources}, {"initdepth", m.initiator_depth},
        {"remoteresptout", m.remote_response_timeout}, {"localresptout", m.local_response_timeout},
        {"transpsvctype", m.transport}, {"e2eflowctrl", m.flow_control}, {"srq", m.srq},
        {"startpsn", m.starting_psn}, {"retrcount", m.retry_count}, {"pkey", m.pkey},
        {"pppmtu", m.mtu}, {"rnrretrcount", m.rnr_retry_count}, {"maxcmretr", m.max_cm_retries},
        {"prim_locallid", m.primary.local_lid}, {"prim_remotelid", m.primary.remote_lid},
        {"prim_tfcclass", m.primary.traffic_class},
        {"prim_hoplim", m.primary.hop_limit}, {"prim_sl", m.primary.sl},
        {"prim_subnetlocal", m.primary.subnet_local}, {"prim_localacktout", m.primary.ack_timeout},
        {"ip_cm.sport", decode<IpCmHeader>(m.private_data)->source_port},
        {"ip_cm.ipv", decode<IpCmHeader>(m.private_data)->ip_version}});
  }
  void add(const Rep& m) {
    put("cm.rep", {{"", m.local_id}});
    put("cm.rep.", {
        {"remotecommid", m.remote_id}, {"localqpn", m.qpn}, {"startpsn", m.starting_psn},
        {"respres", m.responder_resources}, {"initdepth", m.initiator_depth},
        {"tgtackdelay", m.target_ack_delay}, {"failoveracc", m.failover}, {"srq", m.srq},
        {"e2eflowctrl", m.flow_control}, {"rnrretrcount", m.rnr_retry_count},
        {"localcaguid", m.ca_guid}});
  }
  void add(const Rej& m) {
    put("cm.rej.", {{"localcommid", m.local_id}, {"remotecommid", m.remote_id},
                    {"msgrej", m.answered}, {"rejinfolen", m.info_length}, {"reason", m.reason}});
  }
  void add(const Rtu& m) { put("cm.rtu.", {{"localcommid", m.local_id}, {"remotecommid", m.remote_id}}); }
  void add(const Drep& m) { put("cm.drsp.", {{"localcommid", m.local_id}, {"remotecommid", m.remote_id}}); }
  void add(const Dreq& m) {
    put("cm.", {{"dreq.localcommid", m.local_id}, {"dreq.remotecommid", m.remote_id},
                {"req.remoteqpneecn", m.remote_qpn}});
  }
  // clang-format on
  void add(const auto& /*unknown_to_tshark*/) {}
};

TEST(Tshark, ReadsTheSameFieldsInEveryPacket) {
  std::vector<Reading> readings;
  std::set<std::string> names;
  for (const CapturedPacket& packet : all_packets()) {
    for (const auto& [name, value] : readings.emplace_back(packet)) names.insert(name);
  }
  std::string command = "mergecap -a -w -";
  for (const std::string& path : capture_files()) command += " '" + path + "'";
  command += " | tshark -r - --disable-protocol rpcordma -T fields";
  for (const std::string& name : names) command += " -e infiniband." + name;

  // NOLINTNEXTLINE(bugprone-command-processor): a pipeline over the project's own files
  const std::unique_ptr<FILE, decltype(&pclose)> tshark{popen(command.c_str(), "r"), pclose};
  ASSERT_TRUE(tshark);
  for (const Reading& ours : readings) {
    SCOPED_TRACE(&ours - readings.data());
    std::array<char, 4096> line{};
    ASSERT_TRUE(fgets(line.data(), line.size(), tshark.get()));
    std::istringstream columns{line.data()};
    std::map<std::string, std::uint64_t> theirs;
    for (const std::string& name : names) {
      std::string text;
      std::getline(columns, text, '\t');
      if (!text.empty() && text != "\n") theirs[name] = std::stoull(text, nullptr, 0);
    }
    EXPECT_EQ(ours.size(), theirs.size());
    for (const auto& [name, value] : ours) EXPECT_EQ(value, theirs[name]) << name;
  }
}

}  // namespace
}  // namespace verbena::wire
