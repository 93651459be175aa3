#include "verbs/names.h"

#include <fmt/core.h>

#include <array>
#include <bit>
#include <span>

namespace verbena::verbs {
namespace {

std::string bit_names(unsigned bits, const char* prefix, std::span<const char* const> names) {
  std::string text;
  while (bits != 0) {
    const unsigned bit = std::countr_zero(bits);
    bits &= bits - 1;
    if (!text.empty()) text += bits == 0 ? " and " : ", ";
    text += bit < names.size() ? fmt::format("{}{}", prefix, names[bit])
                               : fmt::format("{:#x}", 1U << bit);
  }
  return text;
}

std::string value_name(unsigned value, const char* prefix, std::span<const char* const> names) {
  return value < names.size() ? fmt::format("{}{}", prefix, names[value]) : std::to_string(value);
}

}  // namespace

const char* name_of(ibv_qp_state state) {
  constexpr std::array names{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"};
  return static_cast<unsigned>(state) < names.size() ? names[state] : "an unknown state";
}

const char* name_of(ibv_qp_type type) {
  switch (type) {
    case IBV_QPT_RC: return "RC";
    case IBV_QPT_UC: return "UC";
    case IBV_QPT_UD: return "UD";
    case IBV_QPT_RAW_PACKET: return "raw packet";
    case IBV_QPT_XRC_SEND: return "XRC send";
    case IBV_QPT_XRC_RECV: return "XRC receive";
    default: return "unknown";
  }
}

std::string name_of(ibv_wc_status status) {
  // clang-format off
  static constexpr std::array names{
      "SUCCESS", "LOC_LEN_ERR", "LOC_QP_OP_ERR", "LOC_EEC_OP_ERR", "LOC_PROT_ERR", "WR_FLUSH_ERR",
      "MW_BIND_ERR", "BAD_RESP_ERR", "LOC_ACCESS_ERR", "REM_INV_REQ_ERR", "REM_ACCESS_ERR",
      "REM_OP_ERR", "RETRY_EXC_ERR", "RNR_RETRY_EXC_ERR", "LOC_RDD_VIOL_ERR", "REM_INV_RD_REQ_ERR",
      "REM_ABORT_ERR", "INV_EECN_ERR", "INV_EEC_STATE_ERR", "FATAL_ERR", "RESP_TIMEOUT_ERR",
      "GENERAL_ERR"};
  // clang-format on
  static_assert(names.size() == IBV_WC_GENERAL_ERR + 1);
  return value_name(status, "IBV_WC_", names);
}

std::string name_of(ibv_wr_opcode opcode) {
  // clang-format off
  static constexpr std::array names{
      "RDMA_WRITE", "RDMA_WRITE_WITH_IMM", "SEND", "SEND_WITH_IMM", "RDMA_READ",
      "ATOMIC_CMP_AND_SWP", "ATOMIC_FETCH_AND_ADD", "LOCAL_INV", "BIND_MW", "SEND_WITH_INV", "TSO"};
  // clang-format on
  static_assert(names.size() == IBV_WR_TSO + 1);
  return value_name(opcode, "IBV_WR_", names);
}

std::string attribute_names(unsigned mask) {
  // clang-format off
  static constexpr std::array names{
      "STATE", "CUR_STATE", "EN_SQD_ASYNC_NOTIFY", "ACCESS_FLAGS", "PKEY_INDEX", "PORT", "QKEY",
      "AV", "PATH_MTU", "TIMEOUT", "RETRY_CNT", "RNR_RETRY", "RQ_PSN", "MAX_QP_RD_ATOMIC",
      "ALT_PATH", "MIN_RNR_TIMER", "SQ_PSN", "MAX_DEST_RD_ATOMIC", "PATH_MIG_STATE", "CAP",
      "DEST_QPN"};
  // clang-format on
  return bit_names(mask, "IBV_QP_", names);
}

std::string access_names(unsigned flags) {
  static constexpr std::array names{"LOCAL_WRITE", "REMOTE_WRITE", "REMOTE_READ", "REMOTE_ATOMIC",
                                    "MW_BIND",     "ZERO_BASED",   "ON_DEMAND"};
  return bit_names(flags, "IBV_ACCESS_", names);
}

}  // namespace verbena::verbs
