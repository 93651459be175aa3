#pragma once

#include "cma/backend.h"

namespace verbena::rdmacm::kernel {

/// The kernel's rdma_cm, through /dev/infiniband/rdma_cm.
cma::Backend& backend();

/// Whether the kernel takes `sockaddr_ib` addresses. It is asked once.
bool has_af_ib();

}  // namespace verbena::rdmacm::kernel
