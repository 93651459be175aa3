#!/bin/bash
# `verbena run --pcap`, as tshark and `verbena report` read it.
# shellcheck source=tests/faults/link.sh
. "${0%/*}/link.sh"

# decode FILE: a line for each packet in decoded.log. tshark fails if the file is cut or damaged.
decode() {
  run decoded 0 tshark -nr "$1" -o ip.check_checksum:TRUE -T fields -e frame.protocols \
    -e _ws.col.Info -e frame.comment -e frame.cap_len -e ip.checksum.status -e infiniband.bth.opcode
}
count() { grep -c -- "$1" decoded.log; }

# shellcheck disable=SC2016
test_child_processes_share_one_capture() {
  run both 0 verbena run --trace --pcap rping.pcap -- bash -c '
    mkdir elsewhere && cd elsewhere
    rping -s -a 127.0.0.1 -C 3 -S 10000 &
    until grep -q "listening on" ../both.log; do sleep 0.01; done
    rping -c -a 127.0.0.1 -C 3 -S 10000 && wait $!'
  decode rping.pcap
  expect_no decoded Malformed
  expect_equal "$(cut -f5 decoded.log | sort -u)" 1
  expect_equal "$(count ConnectRequest) $(count 'Write First')" '1 3'
  expect_equal "$(grep -vc ':udp:infiniband' decoded.log)" 0
  expect decoded ConnectRequest ConnectReply ReadyToUse DisconnectRequest 'RC Send Only' \
    'RDMA Read Request' 'RDMA Read Response Middle' 'RDMA Write Last' 'RC Acknowledge'
  grep -aq 'rdma-ping-2: CDEFG' rping.pcap || die 'the payload is missing'
  expect_equal "$(stat -c %a rping.pcap)" 600
  run report 0 verbena report rping.pcap
  expect report '^1 connection: 1 disconnected' ' RC +127.0.0.1:[0-9]+ -> 127.0.0.1:7174'
}

test_one_end_captures_both_directions_and_its_faults() {
  start_server -- rping -s -a 2001:db8::1 -C 2 -S 4000
  run client 0 verbena run --pcap client.pcap --snaplen 128 --fault drop:REP:first -- \
    rping -c -a 2001:db8::1 -C 2 -S 4000
  decode client.pcap
  expect decoded 'ipv6:udp:infiniband.*ConnectReply.*dropped by the fault drop:REP:first' \
    'RDMA Read Request' $'\t128\t\t(13|16)$'
}

test_each_packet_is_captured_once_and_survives_a_kill() {
  start_server --pcap both.pcap -- datagrams receive "$address"
  open_datagrams --pcap both.pcap
  send {1..20}
  await_datagram 20
  { kill -KILL "${process_of[client]}" && finish client 137; } 2>/dev/null
  stop server
  decode both.pcap
  expect_equal "$(count 'UD Send Only QP=0x')" 20
}

# With timers, ibv_rc_pingpong would give a silent peer half a second.
test_a_capture_alone_starts_no_timers() {
  start server verbena run --pcap paused.pcap --snaplen 96 -- ibv_rc_pingpong -g 0 -e -s 8 -n 1000000000
  await server listens_on_tcp 18515
  start client verbena run -- ibv_rc_pingpong -g 0 -e -s 8 -n 1000000000 127.0.0.1
  await client is_longer paused.pcap 10000
  for name in server client; do
    kill -STOP "${process_of[$name]}"
    sleep 1
    kill -CONT "${process_of[$name]}"
  done
  await client is_longer paused.pcap $(($(stat -c %s paused.pcap) + 10000))
}
is_longer() { (($(stat -c %s "$1") > $2)); }

# The kernel may stop the write of a killed process at the end of a page.
test_half_a_packet_hides_nothing_behind_it() {
  start_server --pcap cut.pcap -- datagrams receive "$address"
  open_datagrams --pcap cut.pcap
  send 1
  await_datagram 1
  printf '\6\0\0\0\0\40\0\0' >>cut.pcap
  truncate -s %4096 cut.pcap
  send 2 3
  await_datagram 3
  decode cut.pcap
  expect_equal "$(count 'UD Send Only QP=0x')" 3
  run report 0 verbena report cut.pcap
  expect report "^Capture: $(count infiniband) frames"
}

test_only_a_capture_is_overwritten() {
  run client 255 verbena run --pcap old.pcap -- rping -c -a "$address"
  run report 0 verbena report old.pcap
  expect report '1 rejected'
  run empty 0 verbena run --pcap old.pcap -- true
  run report 0 verbena report old.pcap
  expect_no report 'rejected'

  echo 'my notes' >notes
  run refusal 125 verbena run --pcap notes -- true
  expect_equal "$(<notes)" 'my notes'
  run refusal 125 verbena run --pcap missing/x.pcap -- true
  expect refusal 'cannot capture to .*missing/x.pcap'
}

run_tests "$@"
