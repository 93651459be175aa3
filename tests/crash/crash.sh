#!/bin/bash
# Kills and stops programs, watchers and the path daemon under checked traffic.
# $FAULTS is the number of faults in the three tests together, and $SEED chooses them.
# shellcheck disable=SC2317
# shellcheck source=tests/network/lab.sh
. "${0%/*}/../network/lab.sh"
faults=${FAULTS:-150}
crash_test=$VERBENA_BUILD/tests/crash_test
mount -t tmpfs lab /dev/shm

has_no_sockets() { ! "$@" ss -Haxu | grep -E '@verbena/|:4791 '; }

# leaves_nothing COMMAND...: runs it, shows what it prints, and looks for files and sockets.
leaves_nothing() {
  mkdir home
  HOME=$PWD/home TMPDIR=$PWD/home "$@" 2>&1 | sed -uE '/^verbena: (no|the) path daemon (listens|hung up)/d; s/^/        /'
  expect_equal "$(find home /dev/shm -mindepth 1)" ''
  has_no_sockets env || die 'a socket is left'
}

test_host() {
  ip link set lo up
  leaves_nothing verbena run -- "$crash_test" $((faults * 6 / 10)) "${SEED:-1}" host 127.0.0.1
}

test_network() {
  LAB_MTU=4200 two_hosts
  leaves_nothing verbena run -- "$crash_test" $((faults * 3 / 10)) "${SEED:-1}" network \
    192.0.2.1 "/run/netns/$(namespace a)" 192.0.2.2 "/run/netns/$(namespace b)"
  { has_no_sockets within a && has_no_sockets within b; } || die 'a socket is left'
}

test_subnet() {
  local host
  for host in 3 4 5; do
    printf '%s fe80::2:0:%s:1\n' h$host $host 192.0.2.$host $host
  done >hosts
  printf '%s\n' 'log_file daemon.log' 'addr_preload acm_hosts' 'addr_data_file hosts' >options
  echo 'h2 ibsim0 1 default' >addresses
  mkdir run
  export VERBENA_ACM_DIR=$PWD/run
  # ibsim keeps the place of a client that was killed. Only the daemon attaches to it, and not
  # through `ib-fabric on`, whose subshells would outlive a kill.
  # shellcheck disable=SC2016
  leaves_nothing "$here/../lab/ib-fabric" -- env -u LD_PRELOAD verbena run --device ib -- \
    "$crash_test" $((faults - faults * 6 / 10 - faults * 3 / 10)) "${SEED:-1}" subnet \
    'LD_PRELOAD= "$IB_FABRIC" console "X 1" "X 2" >/dev/null' \
    env -u LD_LIBRARY_PATH SIM_HOST=h2 "LD_PRELOAD=$(echo /usr/lib/*/umad2sim/libumad2sim.so)" \
    verbena acm -P -O options -A addresses
  # ibacm leaves its lock file too.
  expect_equal "$(ls run)" ibacm.pid
}

run_tests "$@"
