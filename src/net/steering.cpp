#include "net/steering.h"

#include <linux/filter.h>
#include <sys/socket.h>

#include <vector>

#include "cm/types.h"
#include "net/management.h"

namespace verbena::net {

namespace {

template <class Owner, class Value>
consteval std::uint32_t byte_of(Value Owner::* wanted) {
  std::uint32_t byte = 0;
  const auto check = [&](const auto& field) {
    if constexpr (requires { field.member == wanted; }) {
      if (field.member == wanted) byte = field.first_bit / 8;
    }
  };
  std::apply([&](const auto&... field) { (check(field), ...); }, wire::layout<Owner>.fields);
  return byte;
}

}  // namespace

Result<> steer(int socket, const std::map<unsigned, unsigned>& places) {
  using wire::CmAttribute;
  constexpr std::uint32_t body = mad_offset + wire::size_of<wire::MadHeader>;
  // A load past the end of the packet ends the program with 0, the first socket.
  std::vector<sock_filter> program{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, byte_of(&wire::Bth::dest_qp) - 1),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, raw(multicast_qpn)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, raw(management_qpn), 2, 0),
      BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 24 - cm::prefix_bits),
      BPF_STMT(BPF_JMP | BPF_JA, 9),
      // For the management QP.
      BPF_STMT(BPF_LD | BPF_H | BPF_ABS, mad_offset + byte_of(&wire::MadHeader::attribute)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, raw(CmAttribute::req), 1, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, raw(CmAttribute::sidr_req), 0, 1),
      BPF_STMT(BPF_RET | BPF_K, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, raw(CmAttribute::sidr_rep), 0, 2),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, body + byte_of(&wire::SidrRep::request_id)),
      BPF_STMT(BPF_JMP | BPF_JA, 1),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, body + byte_of(&wire::Rtu::remote_id)),
      BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, 32 - cm::prefix_bits),
  };
  for (const auto& [block, place] : places) {
    program.push_back(BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, block, 0, 1));
    program.push_back(BPF_STMT(BPF_RET | BPF_K, place));
  }
  program.push_back(BPF_STMT(BPF_RET | BPF_K, 0));
  const sock_fprog code{static_cast<unsigned short>(program.size()), program.data()};
  if (setsockopt(socket, SOL_SOCKET, SO_ATTACH_REUSEPORT_CBPF, &code, sizeof code) == 0) return {};
  return fail_errno("steering packets to their processes");
}

}  // namespace verbena::net
