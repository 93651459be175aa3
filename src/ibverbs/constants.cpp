// The calls that only turn one constant into another, or into words. Programs print these words and
// scripts match them, so they are the ones that libibverbs has.

#include <infiniband/verbs.h>

#include <algorithm>
#include <array>

namespace verbena::ibverbs {
namespace {

template <std::size_t Size>
const char* word_for(int value, const std::array<const char*, Size>& words) {
  return value >= 0 && value < std::ssize(words) ? words[value] : "unknown";
}

struct Rate {
  int code, multiple, megabits;
};

// clang-format off
constexpr std::array<Rate, 25> rates{{
    {2, 1, 2'500},      {5, 2, 5'000},       {3, 4, 10'000},     {6, 8, 20'000},
    {4, 12, 30'000},    {7, 16, 40'000},     {8, 24, 60'000},    {9, 32, 80'000},
    {10, 48, 120'000},  {11, -1, 14'062},    {12, -1, 56'250},   {13, -1, 112'500},
    {14, -1, 168'750},  {15, -1, 25'781},    {16, -1, 103'125},  {17, -1, 206'250},
    {18, -1, 309'375},  {19, 11, 28'125},    {20, 20, 53'125},   {21, 160, 425'000},
    {22, 240, 637'500}, {23, 320, 850'000},  {24, 480, 1'275'000}, {25, 640, 1'700'000},
    {0, -1, -1},
}};
// clang-format on

/// The last row if there is no other.
const Rate& rate_with(int Rate::* column, int value) {
  return value < 0 ? rates.back()
                   : *std::ranges::find(rates.begin(), rates.end() - 1, value, column);
}

}  // namespace

extern "C" {

const char* ibv_node_type_str(ibv_node_type type) {
  static constexpr std::array words{"unknown",           "InfiniBand channel adapter",
                                    "InfiniBand switch", "InfiniBand router",
                                    "iWARP NIC",         "usNIC",
                                    "usNIC UDP",         "unspecified"};
  return word_for(type, words);
}

const char* ibv_port_state_str(ibv_port_state state) {
  static constexpr std::array words{"no state change (NOP)", "down", "init", "armed", "active",
                                    "active defer"};
  return word_for(state, words);
}

const char* ibv_event_type_str(ibv_event_type event) {
  static constexpr std::array words{"CQ error",
                                    "local work queue catastrophic error",
                                    "invalid request local work queue error",
                                    "local access violation work queue error",
                                    "communication established",
                                    "send queue drained",
                                    "path migrated",
                                    "path migration request error",
                                    "local catastrophic error",
                                    "port active",
                                    "port error",
                                    "LID change",
                                    "P_Key change",
                                    "SM change",
                                    "SRQ catastrophic error",
                                    "SRQ limit reached",
                                    "last WQE reached",
                                    "client reregistration",
                                    "GID table change",
                                    "WQ fatal"};
  return word_for(event, words);
}

const char* ibv_wc_status_str(ibv_wc_status status) {
  static constexpr std::array words{"success",
                                    "local length error",
                                    "local QP operation error",
                                    "local EE context operation error",
                                    "local protection error",
                                    "Work Request Flushed Error",
                                    "memory management operation error",
                                    "bad response error",
                                    "local access error",
                                    "remote invalid request error",
                                    "remote access error",
                                    "remote operation error",
                                    "transport retry counter exceeded",
                                    "RNR retry counter exceeded",
                                    "local RDD violation error",
                                    "remote invalid RD request",
                                    "aborted error",
                                    "invalid EE context number",
                                    "invalid EE context state",
                                    "fatal error",
                                    "response timeout error",
                                    "general error",
                                    "TM error",
                                    "TM software rendezvous"};
  return word_for(status, words);
}

int ibv_rate_to_mult(ibv_rate rate) { return rate_with(&Rate::code, rate).multiple; }
int ibv_rate_to_mbps(ibv_rate rate) { return rate_with(&Rate::code, rate).megabits; }
ibv_rate mult_to_ibv_rate(int multiple) {
  return static_cast<ibv_rate>(rate_with(&Rate::multiple, multiple).code);
}
ibv_rate mbps_to_ibv_rate(int megabits) {
  return static_cast<ibv_rate>(rate_with(&Rate::megabits, megabits).code);
}

}  // extern "C"
}  // namespace verbena::ibverbs
