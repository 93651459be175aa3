#!/bin/bash
# Each kind of fault, judged by what the programs see. link.sh chooses the link.
# shellcheck source=tests/faults/link.sh
. "${0%/*}/link.sh"

# on_each_side SPEC CHECK: the sender has the fault, and then the receiver.
on_each_side() {
  start_server -- datagrams receive "$address"
  open_datagrams --fault "$1"
  "$2"
  stop client
  stop server
  start_server --fault "$1" -- datagrams receive "$address"
  open_datagrams
  "$2"
}

loses_2_and_3() {
  send 1 2 3 4 5
  await_datagram 5
  expect_equal "$(received)" '1 4 5'
}
test_drop() { on_each_side drop:send:2-3 loses_2_and_3; }

doubles_even_ones() {
  send 1 2 3 4 5
  await_datagram 5
  expect_equal "$(received)" '1 2 2 3 4 4 5'
}
test_duplicate() { on_each_side duplicate:send:every=2 doubles_even_ones; }

is_late() {
  local began=$(($(now_ms)))
  send 1 2
  await_datagram 2
  expect_elapsed $began 300
  expect_equal "$(received)" '1 2'
}
test_delay() { on_each_side delay:send:300ms is_late; }

has_all_40() { [[ $(received | tr ' ' '\n' | sort -n) == "$(seq 40)" ]]; }
shuffles() {
  send {1..40}
  await server has_all_40
  [[ $(received) != "$(echo {1..40})" ]] || die 'nothing was overtaken'
}
test_reorder() { on_each_side reorder:send:every=3 shuffles; }

# survivors [OPTION...]: sets `survived` to those of 64 datagrams that an even chance spares.
survivors() {
  start_server -- datagrams receive "$address"
  open_datagrams --fault drop:data:50% "$@"
  send {1..64}
  await client has_printed client '^sent 64'
  fault client none >/dev/null
  send end
  await_datagram end
  survived=$(received)
  stop client
  stop server
}

test_the_printed_seed_replays() {
  local first seed
  survivors
  first=$survived
  seed=$(sed -n 's/^verbena: .*--seed //p' client.log)
  survivors --seed "$seed"
  expect_equal "$survived" "$first"
  survivors --seed $((seed + 1))
  [[ $survived != "$first" ]] || die 'the seed makes no difference'
}

# connect STATUS [OPTION...]: a client that moves checked data.
connect() { run client "$1" at client "${@:2}" -- exchange --bytes 300000 --connect "$address" 7000; }
listen_with() { start_server "$@" -- exchange --listen "$address" 7000 "${connections:-1}"; }

test_a_lost_message_is_repeated() {
  local message
  connections=9 listen_with
  for message in REQ REP DREQ; do
    connect 0 --fault "drop:$message:first" --pcap client.pcap
    run report 0 verbena report client.pcap
    expect report ' disconnected +[0-9.]+ .?.?s +[1-9]'
  done
}

test_a_server_that_loses_every_request_is_unreachable() {
  listen_with --fault drop:REQ
  connect 1 --connect-timeout 300ms
  expect client 'RDMA_CM_EVENT_UNREACHABLE, status -110'
  expect_no server '^accepted'
}

test_a_connection_survives_a_bad_network() {
  listen_with --seed 1 --fault duplicate:cm --fault drop:RTU:first --fault drop:data:3% \
    --fault duplicate:data:3% --fault reorder:data:3% --fault delay:data:2ms:3%
  connect 0
  finish server
  expect client '^checked'
  expect server 'dropped by' 'duplicated by' 'reordered by' 'delayed by'
  expect_equal "$(grep -c '^accepted' server.log)" 1
}

test_reject() {
  listen_with --fault reject:no-resources:first --fault reject:99:2
  connect 1
  expect client 'RDMA_CM_EVENT_REJECTED, status 3$'
  connect 1
  expect client 'RDMA_CM_EVENT_REJECTED, status 99$'
  connect 1 --fault reject:consumer
  expect client 'RDMA_CM_EVENT_REJECTED, status 28$'
  expect_no server '^accepted'
  connect 0
}

test_fail_a_call() {
  connections=9 listen_with
  run client 1 at client --trace --fault fail:ibv_post_send:7 -- exchange --connect "$address" 7000
  expect client '^failed: ibv_post_send' 'ibv_post_send: .*fail:ibv_post_send:7'
  run client 1 at client --fault fail:rdma_connect:EHOSTUNREACH -- datagrams send "$address"
  expect client '^rdma_connect: No route to host'
}

test_fail_the_nth_call_or_work_request() {
  local spec
  for spec in fail:ibv_post_send:3 fail:wr:3; do
    start_server -- datagrams receive "$address"
    open_datagrams --fault $spec
    send 1 2 3
    finish client 1
    await_datagram 2
    expect_equal "$(grep -c '^sent' client.log) $(received)" '2 1 2'
    stop server
  done
}

test_fail_a_work_request_with_a_status() {
  listen_with
  connect 1 --fault fail:wr:20:REM_ACCESS_ERR
  expect client '^failed: remote access error'
}

hold_connection() { start client at client "$@" -- exchange --bytes 0 --connect "$address" 7000; }

test_break() {
  local began=$(($(now_ms)))
  listen_with
  hold_connection --fault break:1s
  finish client
  expect_elapsed $began 1000
  finish server
  expect client '^established' '^disconnected'
  expect server '^established' '^disconnected'
}

test_port_down() {
  start_server -- datagrams receive "$address"
  open_datagrams
  fault client port-down >/dev/null
  send 1
  await client has_printed client '^sent 1'
  fault client none >/dev/null
  send 2
  await_datagram 2
  expect_equal "$(received)" 2
  run info 0 at client --fault port-down -- ibv_devinfo
  expect info 'PORT_DOWN'
}

test_a_connection_outlasts_a_short_port_down() {
  local began=$(($(now_ms)))
  listen_with
  connect 0 --fault port-down:for=300ms
  expect_elapsed $began 300
}

test_remove_device() {
  listen_with
  hold_connection
  await client has_printed client '^established'
  await server has_printed server '^established'
  # The server may end before it has answered.
  fault server remove-device &>/dev/null || true
  finish server 1
  expect server 'RDMA_CM_EVENT_DEVICE_REMOVAL'
  finish client
  expect client '^disconnected'
  run info 255 at client --fault remove-device -- ibv_devinfo
  expect info 'No IB devices found'
}

test_port_and_device_events() {
  prepare_link
  start client at client -- stdbuf -oL ibv_asyncwatch
  await client has_printed client 'async event FD'
  fault client port-down:for=50ms remove-device:after=1h >/dev/null
  await client has_printed client PORT_ACTIVE
  fault client remove-device:after=10ms >/dev/null
  await client has_printed client DEVICE_FATAL
  expect_equal "$(grep -o 'IBV_EVENT_[A-Z_]*' client.log | paste -sd' ')" \
    'IBV_EVENT_PORT_ERR IBV_EVENT_PORT_ACTIVE IBV_EVENT_DEVICE_FATAL'
}

has_dropped_100() { fault "$1" | grep -qE '^[0-9]+ drop:data:2%: [0-9]{3,} of [0-9]{4,}$'; }

# The connection was made with no fault in sight, so on shared memory it had no timers.
test_faults_reach_a_running_transfer() {
  local round side capture
  for round in server client 'server server.pcap'; do
    read -r side capture <<<"$round"
    VERBENA_PCAP=$capture listen_with --snaplen 96
    start client at client -- exchange --bytes $((1 << 36)) --largest 100000 --connect "$address" 7000
    await client has_printed client '^established'
    fault "$side" --seed 1 drop:data:2% reorder:data:2% duplicate:data:2% >/dev/null
    await client has_dropped_100 "$side"
    expect_no client '^failed'
    expect_no server '^failed'
    fault "$side" break &>/dev/null || true
    finish client 1
    finish server 1
    expect client '^failed: (the connection ended early|Work Request Flushed)'
  done
}

run_tests "$@"
