#pragma once

#include "cma/backend.h"

namespace verbena::rdmacm::kernel {

/// The kernel's rdma_cm, through /dev/infiniband/rdma_cm.
cma::Backend& backend();

}  // namespace verbena::rdmacm::kernel
