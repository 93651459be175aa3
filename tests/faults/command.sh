#!/bin/bash
# Specs, and `verbena fault`.
# shellcheck source=tests/faults/link.sh
. "${0%/*}/link.sh"
guide=${0%/*}/../../docs/faults.md

test_a_bad_spec_is_refused_with_an_example() {
  local spec
  for spec in lose:REP drop drop: drop:REPLY drop:REP: drop:REP:0 drop:REP:3-2 drop:REP:first:2 \
    drop:data:101% drop:data:nan% drop:data:every=0 drop:data:2s drop:data:99999999999999999999 \
    delay:REP delay:REP:5 delay:REP:5years reject reject:0 reject:65536 fail fail:ibv_nothing \
    fail:ibv_reg_mr:EWHAT fail:wr:ENOMEM fail:wr:in break:first port-down:1% remove-device:for=1s \
    'drop:REP,' $'drop:\e[2J'; do
    run refusal 125 verbena run --fault "$spec" -- touch started
    expect refusal '^verbena: --fault .*; for example, [a-z-]+:'
    expect_no refusal $'\e'
  done
  run refusal 125 verbena run --seed soon -- touch started
  run refusal 125 verbena run --device kernel --fault break -- touch started
  run refusal 125 verbena run --fault "$(printf 'break,%.0s' {1..999})break" -- touch started
  expect refusal '4096 characters'
  [[ ! -e started ]] || die 'the program was started'
}

test_every_example_is_a_good_spec() {
  local spec specs
  mapfile -t specs < <({
    cat "$guide"
    verbena fault --help
  } | grep -oP '\b(drop|delay|duplicate|reorder|reject|fail|break|port-down|remove-device):[\w:=%-]+' |
    grep -vE 'PACKETS|REASON|FUNCTION|TIME|:$')
  ((${#specs[@]} > 15)) || die "only ${#specs[@]} examples were found"
  for spec in "${specs[@]}" $' DROP : rep : First\r'; do run good 0 verbena run --fault "$spec" -- true; done
}

test_faults_are_replaced_counted_and_ended() {
  start_server -- datagrams receive "$address"
  open_datagrams --fault drop:send
  local client=${process_of[client]}
  expect_equal "$(fault client drop:send:2 duplicate:send:3 | paste -sd/)" \
    "$client drop:send:2: 0 of 0/$client duplicate:send:3: 0 of 0"
  send 1 2 3 4
  await_datagram 4
  expect_equal "$(received)" '1 3 3 4'
  run refusal 1 fault client drop:everything
  expect refusal 'for example, drop:'
  run tally 0 verbena fault all
  expect tally "^$client drop:send:2: 1 of 4\$" "^${process_of[server]} has no faults\$"
  expect_equal "$(verbena fault all none | grep -c 'has no faults')" 2
  expect_no server 'faults are now'
}

test_a_packet_between_two_with_the_same_faults_meets_them_once() {
  start_server --fault drop:send:first -- datagrams receive "$address"
  open_datagrams --fault drop:send:first
  send 1 2 3
  await_datagram 3
  expect_equal "$(received)" '2 3'
}

test_the_process_must_use_verbena() {
  run refusal 1 verbena fault $$ break
  expect refusal "$$ is no process of yours that uses the software device"
  run refusal 1 verbena fault break
  expect refusal 'not a process ID'
}

run_tests "$@"
