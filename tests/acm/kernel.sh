#!/bin/bash
# Cached paths meet the real kernel: a guest with rxe runs the simulated subnet and the daemon.
# usage: kernel.sh --boot BUILD_FOLDER
# shellcheck disable=SC2119,SC2317
if [[ ${1:-} == --boot ]]; then
  self=$(realpath "$0") build=$(realpath "$2")
  # shellcheck disable=SC2016
  exec "${self%/*}/../lab/kernel-guest" --timeout 800 -- env "VERBENA_BUILD=$build" VERBENA_NODE=acm \
    "PATH=$build/bin:$PATH:/usr/sbin" TEST_TIME_LIMIT=300 bash -c 'cd "$(mktemp -d)" && exec "$0"' "$self"
fi
# shellcheck source=tests/acm/fabric.sh
. "${0%/*}/fabric.sh"
client=$VERBENA_BUILD/tests/kernel_routes

address_information() {
  export VERBENA_ACM_DIR=/run
  start_daemon
  expect_no daemon "the kernel's look-ups are not served"
  run stock 0 "$client" info 192.0.2.7
  expect stock '^family 27' '^route 2b0000000{24}fe80000000000000000200000007' '^connect 0040'
  # The daemon is asked once, and then the table answers.
  run ours 0 verbena run --device kernel -- "$client" info 192.0.2.7
  expect_equal "$(<ours.log)" "$(<stock.log)"
  expect_equal "$(figure requests)" 1
}
test_address_information() { on_fabric address_information --hosts 8; }

test_routes() {
  run routes 0 env "VERBENA_ACM_DIR=$PWD" verbena run --device kernel --trace -- "$client" route 192.0.2.1
  expect routes '^hit: RDMA_CM_EVENT_ROUTE_RESOLVED, packet lifetime 7$' 'from the shared table' \
    '^no daemon: RDMA_CM_EVENT_ROUTE_RESOLVED, packet lifetime 16$' 'to the kernel: no path daemon' \
    '^stuck daemon: RDMA_CM_EVENT_ROUTE_RESOLVED, packet lifetime 16$' 'to the kernel: .*did not answer'
}

run_fabric_tests "$@"
