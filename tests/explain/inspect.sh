#!/bin/bash
# `--trace`, `verbena ls` and `verbena doctor`, with Debian's programs.
# shellcheck disable=SC2016,SC2031 source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"
address=$SANDBOX_ADDRESS
refused_client=(rping -c -a "$address" -p 7174 -C 1)

test_trace_gives_each_step_its_time() {
  serve server rping -s -C 1
  run client 0 verbena run --trace -- rping -c -a "$address" -C 1
  finish server
  local steps='address resolved|route resolved|connecting|request from|accepting|established'
  local line="^verbena\\[[0-9]+\\] [0-9]{2}:[0-9]{2}:[0-9]{2}\\.[0-9]{6}: ($steps) .*"
  expect_equal "$(sed -nE "s/$line/\\1/p" client.log | paste -sd,)" \
    'address resolved,route resolved,connecting,established'
  expect_equal "$(sed -nE "s/$line/\\1/p" server.log | paste -sd,)" 'request from,accepting,established'
}

test_trace_has_words_and_advice_for_every_reject_reason() {
  local reason reasons=({1..33} 35)
  for reason in "${reasons[@]}" 34; do
    run client 255 verbena run --trace --fault "reject:$reason" -- "${refused_client[@]}"
    ((reason == 8)) || expect client ": rejected: .* \\(reason $reason, .*\\); [a-z]"
    sed -nE 's/.*: rejected: ([^(;]*).*/\1/p' client.log >>causes.log
  done
  # The specification has no reason 34, so a reason without words of its own would read like it.
  expect client 'does not define'
  expect_equal "$(sort -u causes.log | wc -l)" $((${#reasons[@]} + 1))
}

test_trace_is_silent_unless_asked() {
  run client 255 verbena run -- "${refused_client[@]}"
  expect_no client verbena
  run client 255 verbena run --trace -- verbena run --trace=off -- "${refused_client[@]}"
  expect_no client verbena
  VERBENA_TRACE=yaml run client 125 verbena run -- true
  expect client 'VERBENA_TRACE "yaml": .*text, json'
}

test_trace_file_follows_a_program_that_moves() {
  mkdir elsewhere
  echo earlier >steps.log
  run client 255 verbena run --trace-file steps.log -- env -C elsewhere "${refused_client[@]}"
  expect_no client verbena
  expect steps '^earlier$' "^verbena.*: rejected: nothing listens on $address:7174; start the server"
  run client 125 verbena run --trace-file missing/steps.log -- true
  expect client 'missing/steps.log.*No such file'
}

test_trace_keeps_a_programs_text_as_text() {
  local name=$'a"b\\\033[2J\n'
  run client 248 verbena run --trace=json -- rdma_client -s 127.0.0.1 -p "$name"
  expect client '^\{"time":"[0-9-]{10}T[0-9:.]{15}Z","pid":[0-9]+,"topic":"[a-z]+","failure":true,.*\}$'
  grep -qF 'a\"b\\\\x1b[2J\\x0a' client.log || die 'the name is not escaped'
}

test_ls_shows_only_its_node() {
  run list 0 verbena ls
  expect list "no program uses the software device in the node $VERBENA_NODE"
  serve server rping -s -a "$address" -p 7174
  run list 0 verbena ls
  expect list "^rping\\[${process_of[server]}\\] +listening +RC +$address:7174 "
  expect_no list $'\033'
  run list 0 verbena ls --node "$VERBENA_NODE-other"
  expect_no list rping
  expect list "other programs run with .*--node '$VERBENA_NODE'"
  run list 1 verbena ls --node 'a b'
  expect list "a node's name has"
}

test_ls_names_a_stopped_program_and_lists_the_rest() {
  serve stopped rping -s -p 7174
  serve server rping -s -p 7175
  kill -STOP "${process_of[stopped]}"
  run list 0 verbena ls
  expect list "rping\\[${process_of[stopped]}\\]: it does not answer; is it stopped" ':7175 '
}

test_ls_watches() {
  start list verbena ls --json --watch=20ms
  await list has_printed list '"processes":\[\]'
  serve server rping -s -p 7174
  await list has_printed list '"program":"rping","entries":\[\{"state":"listening"'
  run bad 1 verbena ls --watch=soon
  expect bad '--watch "soon"'
}

test_doctor_passes_a_sound_host() {
  run doctor 0 verbena doctor
  expect doctor '^ok +back end +soft, because VERBENA_DEVICE says so' "[0-9]+: $address on " \
    '^[a-z]+ +direct writes ' '^ok +path daemon ' '^ok +self-test +two processes connected .* verbena0'
  expect_no doctor '^problem|'$'\033'
  run doctor 0 verbena doctor --json --trace
  expect doctor '"check": "self-test"' '^verbena.*: established'
}

test_doctor_finds_a_missing_daemon() {
  VERBENA_ACM_DIR=$PWD run doctor 1 verbena doctor --device ib
  expect doctor "^problem +path daemon +none in $PWD" 'Fix: start `verbena acm`' '^problem +self-test'
}

test_doctor_finds_a_broken_installation() {
  mkdir bin lib
  cp "$VERBENA_BUILD/bin/verbena" bin
  cp -RP "$VERBENA_BUILD/lib/verbena" lib
  rm lib/verbena/verbena-self-test
  run doctor 1 bin/verbena doctor
  expect doctor '^problem +self-test +cannot run .*No such file'
  rm lib/verbena/libibverbs.so.1
  run doctor 1 bin/verbena doctor
  expect doctor '^problem +set-up ' 'Fix: '
}

run_tests "$@"
