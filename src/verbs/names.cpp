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
