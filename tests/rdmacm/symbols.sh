#!/bin/bash
# Our librdmacm exports the system's symbols with their versions, the newer ones, and nothing else.
# usage: symbols.sh OUR_LIBRARY SYSTEM_LIBRARY
set -euo pipefail

exported() { nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }'; }
newer() {
  printf '%s@@RDMACM_1.4\n' rdma_query_addrinfo rdma_resolve_addrinfo rdma_write_cm_event
  printf '%s@@RDMACM_1.5\n' repoll_create repoll_ctl repoll_wait
}
dynamic() { objdump -p "$1" | awk -v tag="$2" '$1 == tag { print $2 }'; }

diff <({ exported "$2" && newer; } | sort -u) <(exported "$1" | sort)
diff <(dynamic "$2" SONAME) <(dynamic "$1" SONAME)
diff <(printf '%s\n' libc.so.6 libgcc_s.so.1 libibverbs.so.1 libm.so.6) \
  <(dynamic "$1" NEEDED | grep -v '^ld-linux' | sort)
