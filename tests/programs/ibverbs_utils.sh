#!/bin/bash
# The programs of Debian's ibverbs-utils, unmodified.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"

test_ibv_devices() {
  run devices 0 verbena run -- ibv_devices
  expect devices '^ +verbena0\s+[0-9a-f]{16}$'
}

test_ibv_devinfo() {
  run devinfo 0 verbena run -- ibv_devinfo -v
  expect devinfo '^hca_id:\s+verbena0' 'state:\s+PORT_ACTIVE' 'link_layer:\s+Ethernet' \
    "GID\\[ *[0-9]+\\]:\\s+::ffff:$SANDBOX_ADDRESS, RoCE v2" 'atomic_cap:\s+ATOMIC_(HCA|GLOB)'
}

# pingpong BYTES PROGRAM [OPTION...]. As on any RoCE device, these programs need a GID index.
pingpong() {
  local port name
  port=$(free_tcp_port)
  serve_tcp server "$port" "${@:2}" -p "$port" -g 0 -n 200
  client "${@:2}" -p "$port" -g 0 -n 200 127.0.0.1
  for name in server client; do
    expect $name "^$(($1 * 2 * 200)) bytes in " '^200 iters in '
    expect_no $name 'invalid data|verbena'
  done
}

test_ibv_rc_pingpong() { pingpong 4096 ibv_rc_pingpong -c; }
test_ibv_rc_pingpong_with_events() { pingpong 4096 ibv_rc_pingpong -c -e; }
test_ibv_ud_pingpong() { pingpong 1024 ibv_ud_pingpong -c -s 1024; }
test_ibv_srq_pingpong() { pingpong 4096 ibv_srq_pingpong -c; }

run_tests "$@"
