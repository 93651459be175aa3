// Prints verbs objects in terms that hold for any device.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <string>

namespace differential {

// Objects and QP numbers are printed by the names that a scenario gave them.
void set_name(const void* object, const std::string& name);
void set_qp_name(std::uint32_t number, const std::string& name);
std::string name_of(const void* object);
std::string qp_name(std::uint32_t number);

// Bytes as text, with runs shortened: "hello" 0*51 'x'*8.
std::string describe_bytes(const void* bytes, std::size_t size);
// A number of reads in flight, or "max" for the device's limit.
std::string describe_depth(ibv_context* device, int depth);
std::string describe_mtu(ibv_context* device, int mtu);
std::string describe(const ibv_ah_attr& path);
// The attributes that `mask` selects.
std::string describe(ibv_context* device, const ibv_qp_attr& attr, int mask);
const char* state_name(ibv_qp_state state);

ibv_qp_state state_of(ibv_qp* qp);
void show_state(ibv_qp* qp);
// For a change of state that the device makes by itself: waits for the QP to leave RTS first.
void show_state_after_error(ibv_qp* qp);
// Every attribute that the QP's type and state define.
void show_attributes(ibv_qp* qp);

// Waits for a completion; `take_completion` requires success and prints nothing.
ibv_wc show_completion(ibv_cq* cq);
ibv_wc take_completion(ibv_cq* cq);
void show_completions(ibv_cq* cq, int count);
void show_completion_if_any(ibv_cq* cq);
// Prints any completions that arrive within a moment, or that there are none.
void show_idle(ibv_cq* cq);

void show_async_event(ibv_context* device);
void show_async_idle(ibv_context* device);

}  // namespace differential
