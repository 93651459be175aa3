#pragma once

// The verbs' constants as programmers write them, for explanations.

#include <infiniband/verbs.h>

#include <string>

namespace verbena::verbs {

const char* name_of(ibv_qp_state state);
const char* name_of(ibv_qp_type type);
/// "IBV_WC_REM_ACCESS_ERR".
std::string name_of(ibv_wc_status status);
std::string name_of(ibv_wr_opcode opcode);
/// "IBV_QP_AV and IBV_QP_PATH_MTU".
std::string attribute_names(unsigned mask);
std::string access_names(unsigned flags);

}  // namespace verbena::verbs
