#!/bin/bash
# The subnet changes under a running daemon, which must be right again within 30 s.
# shellcheck disable=SC2317
# shellcheck source=tests/acm/fabric.sh
. "${0%/*}/fabric.sh"

# move_lid HOST LID: what the next OpenSM to start on h1 will give it.
move_lid() {
  sed -i "s/^\(0x00020000$(printf %04x "$1")0001\) .*/\1 $2 $2/" "$IB_FABRIC_DIR/sm-h1/guid2lid"
}

port_leaves() {
  start_daemon
  expect_resolves 'LID 2 -> 7.*LID 2 -> 8' h7 "$(gid 8)"
  "$IB_FABRIC" console 'Unlink "h7"' >/dev/null
  within 30 resolves 'no such destination' "$(gid 7)"
  expect_resolves 'from the shared table' "$(gid 8)"
  "$IB_FABRIC" console 'ReLink "h7"' >/dev/null
  within 30 resolves 'LID 2 -> 7' h7
}
test_port_leaves() { on_fabric port_leaves; }

restart_moves_a_lid() {
  start_daemon 'timeout 300'
  within 30 resolves 'LID 2 -> 7' h7
  "$IB_FABRIC" sm stop
  move_lid 7 0x0063
  within 30 figure_is sa_reachable 0
  expect_resolves 'from the shared table.*LID 2 -> 7' "$(gid 7)"
  expect_resolves 'nobody on the subnet answered' "$(gid 8)"
  "$IB_FABRIC" sm start
  within 30 resolves 'LID 2 -> 99' "$(gid 7)"
  expect_resolves 'LID 2 -> 99' 192.0.2.7
  within 30 resolves 'no such destination' 7
  expect_equal "$(figure manager_changes)" 1
}
test_restart_moves_a_lid() { on_fabric restart_moves_a_lid; }

stale_route_file() {
  printf '%s\n' 'Channel Adapter 0x0002000000020001, base LID 2, LMC 0, port 1' '0x0063 : 0 : 4 : 3' \
    'Channel Adapter 0x0002000000070001, base LID 99, LMC 0, port 1' >routes
  start_daemon 'route_preload opensm_full_v1' 'route_data_file routes'
  within 30 resolves 'LID 2 -> 7' "$(gid 7)"

  # A new partition makes the port start afresh.
  echo 'Second=0x2 : ALL=full;' >>"$IB_FABRIC_DIR/partitions.conf"
  "$IB_FABRIC" sm sweep
  within 30 resolves 'P_Key 0x8002' --pkey 0x8002 "$(gid 8)"
  expect_resolves 'LID 2 -> 7' "$(gid 7)"
}
test_stale_route_file() {
  echo 'Default=0x7fff : ALL=full;' >partitions
  on_fabric stale_route_file --partitions partitions
}

own_lid_moves() {
  start_daemon
  expect_resolves 'LID 2 -> 7' h7
  "$IB_FABRIC" sm stop
  move_lid 2 0x0062
  "$IB_FABRIC" sm start
  within 30 resolves 'LID 98 -> 7' "$(gid 7)"
}
test_own_lid_moves() { on_fabric own_lid_moves; }

# doctor_says PATTERN...: of the daemon, to a program that needs it and to one that does not.
doctor_says() {
  run doctor 1 verbena doctor --device ib
  expect doctor '^problem +path daemon .* serves 0 of 1 port' "$@"
  run doctor 0 verbena doctor --device soft
  expect doctor '^note +path daemon ' "$@"
}

doctor_sees_the_ports() {
  start_daemon 'timeout 300'
  run doctor 0 verbena doctor --device soft
  expect doctor '^ok +path daemon .* serves 1 port'
  "$IB_FABRIC" sm pause
  within 30 resolves 'nobody on the subnet answered' "$(gid 8)"
  doctor_says 'ibsim0 port 1 gets no answer from the SA' 'Fix: start the subnet manager'
  "$IB_FABRIC" console 'Unlink "h2"' >/dev/null
  within 30 figure_is active 0
  doctor_says 'ibsim0 port 1 is not active' 'Fix: .*ibstat ibsim0 1'
}
test_doctor_sees_the_ports() { on_fabric doctor_sees_the_ports; }

failover() {
  start_daemon
  expect_resolves 'LID 2 -> 7' h7
  "$IB_FABRIC" sm start h3
  "$IB_FABRIC" sm kill h1
  "$IB_FABRIC" sm wait h3
  within 30 resolves 'LID 2 -> 8' "$(gid 8)"
  expect daemon 'new subnet manager, at LID 3'
  within 30 figure_is subscribed 1

  # Reports come from the new manager.
  "$IB_FABRIC" console 'Unlink "h8"' >/dev/null
  within 30 resolves 'no such destination' "$(gid 8)"
}
test_failover() { on_fabric failover; }

sent() { echo $(($(figure sa_queries) + $(figure sa_retries))); }
has_sent_more_than() { (($(sent) > $1)); }

idle() {
  start_daemon
  local before since=$SECONDS
  before=$(sent)
  sleep 11
  within 30 has_sent_more_than "$before"
  local asked=$(($(sent) - before))
  ((asked <= (SECONDS - since) / 10 + 1)) || die "an idle daemon sent $asked queries"
}
test_idle() { on_fabric idle; }

daemon_dies() {
  start_daemon
  expect_resolves 'LID 2 -> 7' h7
  kill -KILL "${process_of[daemon]}"
  within 30 resolves 'no path daemon listens' "$(gid 7)"
  start daemon "$IB_FABRIC" on h3 verbena acm -P -O options
  await daemon has_printed daemon 'is ready'
  expect_resolves 'LID 3 -> 7' "$(gid 7)"
}
test_daemon_dies() { on_fabric daemon_dies; }

run_fabric_tests "$@"
