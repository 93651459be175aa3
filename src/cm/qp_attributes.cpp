// What a connection's QP needs for each step to RTS, with the masks that Linux's CM gives.

#include <infiniband/verbs.h>

#include "cm/connection.h"
#include "cm/fields.h"

namespace verbena::cm {
namespace {

ibv_ah_attr address_vector(const wire::PathRecord& path) {
  ibv_ah_attr vector{};
  vector.dlid = raw(path.dlid);
  vector.sl = path.sl;
  // Only the caller knows the LMC, and so how many of these bits count.
  vector.src_path_bits = raw(path.slid) & 0x7f;
  vector.static_rate = path.rate;
  if (path.hop_limit == 0 && path.dlid != Lid{}) return vector;
  vector.is_global = 1;
  std::ranges::copy(path.dgid.bytes, vector.grh.dgid.raw);
  vector.grh.flow_label = path.flow_label;
  vector.grh.hop_limit = path.hop_limit;
  vector.grh.traffic_class = path.traffic_class;
  return vector;
}

int set_alternate(ibv_qp_attr& attributes, const wire::PathRecord& path) {
  attributes.alt_ah_attr = address_vector(path);
  attributes.alt_timeout = ack_timeout(path.packet_lifetime, 0);
  return IBV_QP_ALT_PATH;
}

}  // namespace

Result<int> Connection::qp_attributes(ibv_qp_attr& attributes) const {
  const bool is_open = state_ != State::idle && state_ <= State::established;
  const bool knows_peer = is_open && !is_in(State::req_sent, State::mra_req_received);
  const bool is_rc = transport_ == wire::CmTransport::rc;
  const bool responds_reliably = is_rc || (is_xrc() && passive_);
  const bool requests_reliably = is_rc || (is_xrc() && !passive_);
  const wire::PathRecord* alternate = owes_apr() ? &alternate_->proposed : alternate_path();
  int mask = IBV_QP_STATE;

  switch (attributes.qp_state) {
    case IBV_QPS_INIT:
      if (!is_open) return wrong_state("give the QP's attributes for INIT");
      attributes.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
      if (responder_resources_ != 0) {
        attributes.qp_access_flags |= IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;
      }
      return mask | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX | IBV_QP_PORT;

    case IBV_QPS_RTR:
      if (!knows_peer) return wrong_state("give the QP's attributes for RTR");
      mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
      attributes.ah_attr = address_vector(path_);
      attributes.path_mtu = static_cast<ibv_mtu>(path_.mtu);
      attributes.dest_qp_num = raw(remote_qpn_);
      attributes.rq_psn = receive_psn_.value();
      if (responds_reliably) {
        mask |= IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
        attributes.max_dest_rd_atomic = responder_resources_;
        attributes.min_rnr_timer = 0;
      }
      return alternate ? mask | set_alternate(attributes, *alternate) : mask;

    case IBV_QPS_RTS:
      if (!knows_peer) return wrong_state("give the QP's attributes for RTS");
      if (alternate) {
        mask |= IBV_QP_PATH_MIG_STATE;
        attributes.path_mig_state = IBV_MIG_REARM;
        // After a LAP the QP is in RTS already, and only the new path changes.
        if (lap_state_ != LapState::unused) {
          return IBV_QP_PATH_MIG_STATE | set_alternate(attributes, *alternate);
        }
      }
      attributes.sq_psn = send_psn_.value();
      if (requests_reliably) {
        mask |= IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC;
        attributes.retry_cnt = retry_count_;
        attributes.rnr_retry = rnr_retry_count_;
        attributes.max_rd_atomic = initiator_depth_;
      }
      if (is_rc || is_xrc()) {
        mask |= IBV_QP_TIMEOUT;
        attributes.timeout = ack_timeout_;
      }
      return mask | IBV_QP_SQ_PSN;

    default:
      return fail(EINVAL, "attributes are given for INIT, RTR and RTS, and not for QP state {}",
                  static_cast<int>(attributes.qp_state));
  }
}

}  // namespace verbena::cm
