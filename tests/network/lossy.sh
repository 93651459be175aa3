#!/bin/bash
# Verbena to verbena, over a wire that loses, reorders and repeats packets.
# shellcheck source=tests/network/lab.sh
. "${0%/*}/lab.sh"
time_limit=500

# Ends the wire, which must have done what the pattern says.
expect_of_wire() {
  kill "${process_of[wire]}"
  finish wire
  show "$(cat wire.log)"
  expect wire "$1"
}

gibibyte_to() {
  local began=$(($(microseconds)))
  listen server a --network eth0 -- exchange --listen :: 7000 1
  run client 0 net b exchange --bytes $((1 << 30)) --largest 300000 --connect "$1" 7000
  finish server
  expect client checked
  show_time_since $began '1 GiB'
}

test_a_gibibyte_survives_loss() {
  LAB_MTU=9000 two_hosts_with_faults 5 0 0
  gibibyte_to 192.0.2.1
  expect_of_wire ' [0-9]{5,} lost'
}

test_a_gibibyte_survives_reordering_and_duplication() {
  LAB_MTU=9000 two_hosts_with_faults 0 2 2
  gibibyte_to 2001:db8::1
  expect_of_wire ' [0-9]{4,} reordered, [0-9]{4,} duplicated'
}

test_a_thousand_connections_survive_loss() {
  two_hosts_with_faults 1 0 0
  listen server a --network eth0 -- cmtime -c 1000
  run client 0 net b cmtime -c 1000 -s 192.0.2.1
  show "$(grep -E '^connect ' client.log)"
  expect_no client 'error|fail'
  # The kernel's first retry comes after 4.2 s.
  awk '/^connect +:/ { exit $3 >= 4000 }' client.log || die 'connecting took too long'
  expect client '^connect +:'
  expect_of_wire ' [1-9][0-9]+ lost'
}

run_tests "$@"
