#!/bin/bash
# What `verbena doctor` finds on the sandbox's network.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"

test_doctor_tells_who_has_the_udp_port() {
  run doctor 0 verbena doctor --network eth0
  expect doctor '^ok +UDP port +4791 is free for --network on .*192.0.2.1' \
    '192.0.2.1 on eth0, MTU 1500, open to other hosts'

  start server verbena run --network eth0 --trace -- rping -s
  await server has_printed server 'listening on'
  run doctor 0 verbena doctor --network eth0
  expect doctor '^ok +UDP port .*this node uses the network' '^ok +node .* has 1 program'
  run doctor 1 verbena doctor --network eth0 --node other
  expect doctor '^problem +UDP port +UDP port 4791 on .* is taken' 'Fix: '
  run doctor 0 verbena doctor --node other
  expect doctor '^note +UDP port '
}

test_doctor_notes_a_namespace_without_interfaces() {
  run doctor 0 unshare --user --map-current-user --net verbena doctor
  expect doctor '^note +GIDs +only loopback' 'Fix: give another interface an address' '^ok +self-test'
}

test_doctor_finds_an_unknown_interface() {
  run doctor 1 verbena doctor --network eth7
  expect doctor '^problem +set-up +--network "eth7"' 'eth0'
}

run_tests "$@"
