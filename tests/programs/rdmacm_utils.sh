#!/bin/bash
# The programs of Debian's rdmacm-utils, unmodified.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"
address=$SANDBOX_ADDRESS

# ping_at ADDRESS [OPTION...]
ping_at() {
  serve server rping -s -V -v -C 20 -a "$@"
  client rping -c -V -v -C 20 -a "$@"
  expect_equal "$(grep -c '^ping data: rdma-ping-' client.log)" 20
  expect_equal "$(grep -c 'server ping data: rdma-ping-' server.log)" 20
  expect_no client 'verbena|mismatch'
}

test_rping() { ping_at "$address"; }
test_rping_on_loopback() { ping_at 127.0.0.1; }
test_rping_with_its_own_qp() { ping_at "$address" -q; }
test_rping_with_large_messages() { ping_at "$address" -S 65000; }

cmatose() {
  serve server ucmatose -c 4 "$@"
  client ucmatose -c 4 -s "$address" "$@"
  expect server 'data transfers complete' '^disconnected' 'return status 0'
  expect client 'data transfers complete' 'return status 0'
}

test_ucmatose() { cmatose; }

test_ucmatose_migrating() {
  cmatose -m
  expect server 'migrating to new event channel'
  expect client 'migrating to new event channel'
}

test_udaddy() {
  serve server udaddy -c 2
  client udaddy -c 2 -s "$address"
  expect server 'sending replies' 'data transfers complete' 'return status 0'
  expect client 'data transfers complete' 'return status 0'
}

test_mckey() {
  local name
  for name in server second; do
    start $name verbena run -- stdbuf -oL mckey -m 239.1.2.3 -b "$address"
    await $name has_printed $name 'joined dgid'
  done
  client mckey -m 239.1.2.3 -b "$address" -s
  finish second
  for name in server second client; do expect $name 'data transfers complete' 'return status 0'; done
}

test_rdma_server_and_client() {
  serve server rdma_server
  client rdma_client -s "$address"
  expect server '^rdma_server: end 0'
  expect client '^rdma_client: end 0'
}

test_cmtime() {
  serve server cmtime
  run client 0 verbena run -- cmtime -s "$address" -c 200
  expect client '^connect +: +[0-9]' '^disconnect +: +[0-9]' '^destroy +: +[0-9]'
  expect_no client 'fail|error'
  expect_equal "$(grep -c ': accepting ' server.log)" 200
}

test_a_client_without_a_server_is_rejected() {
  run client 255 verbena run --trace -- rping -c -a "$address" -C 1
  expect client 'RDMA_CM_EVENT_REJECTED, error 8' 'nothing listens'
}

test_nodes_do_not_see_each_other() {
  serve server rping -s
  run client 255 verbena run --node "other-$BASHPID" -- rping -c -a "$address" -C 1
  expect client 'RDMA_CM_EVENT_REJECTED, error 8'
}

# rping destroys its channel without waiting for the thread that reads it.
test_rping_ends_cleanly_after_a_failed_bind() {
  serve server rping -s
  for _ in {1..30}; do
    run rival 255 verbena run -- rping -s
    expect_equal "$(<rival.log)" 'rdma_bind_addr: Cannot assign requested address'
  done
}

ping_for_ever() {
  serve server rping -s -a "$address"
  start client verbena run -- stdbuf -oL rping -c -a "$address" -v
  await client has_printed client 'rdma-ping-3:'
}

test_a_killed_server_disconnects_and_frees_its_port() {
  ping_for_ever
  run rival 255 verbena run -- rping -s -a "$address"
  expect rival 'Address already in use|Cannot assign requested address'
  kill -KILL "${process_of[server]}"
  finish server 137
  eventually has_printed client 'client DISCONNECT EVENT'
  ping_at "$address"
}

test_a_killed_client_disconnects() {
  ping_for_ever
  kill -KILL "${process_of[client]}"
  finish client 137
  eventually has_printed server 'server DISCONNECT EVENT'
}

test_a_stopped_server_is_waited_for() {
  serve server rping -s -C 3
  kill -STOP "${process_of[server]}"
  start client verbena run --trace -- rping -c -a "$address" -C 3 -V -v
  await client has_printed client 'connecting'
  kill -CONT "${process_of[server]}"
  finish client
  finish server
  expect client 'rdma-ping-2:'
}

run_tests "$@"
