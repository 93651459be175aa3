#!/bin/bash
# Debian's perftest, unmodified, with queue pairs connected by hand and by rdma_cm (-R).
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"
iterations=200

# measure PROGRAM BYTES: both ways of connecting give a row of results for that size.
measure() {
  local port
  port=$(free_tcp_port)
  local command=("$1" -F -n "$iterations" -p "$port")
  local row="^ +$2 +$iterations(\s+[0-9.]+){3}"

  serve_tcp server "$port" "${command[@]}"
  client "${command[@]}" "$SANDBOX_ADDRESS"
  expect client 'Device +: verbena0' 'rdma_cm QPs\s+: OFF' "$row"
  expect_no client '^verbena'

  serve server "${command[@]}" -R
  client "${command[@]}" -R "$SANDBOX_ADDRESS"
  expect client 'rdma_cm QPs\s+: ON' "$row"
  expect_no client '^verbena'
}

test_ib_send_lat() { measure ib_send_lat 2; }
test_ib_write_lat() { measure ib_write_lat 2; }
test_ib_write_bw() { measure ib_write_bw 65536; }
test_ib_read_bw() { measure ib_read_bw 65536; }
test_ib_atomic_bw() { measure ib_atomic_bw 8; }

run_tests "$@"
