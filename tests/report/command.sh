#!/bin/bash
# `verbena report` and the files that users give it.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"
captures=${0%/*}/../captures

test_lists_a_rejection() {
  run report 0 verbena report "$captures/reject-no-listener.pcap"
  expect report '^ +1 +0.000000 +rejected .* -> 192.0.2.1:7175$' '^1 connection: 1 rejected$'
  expect_no report $'\033'
}

test_problems_leaves_out_the_healthy() {
  run report 0 verbena report --problems "$captures/rping-ipv4.pcap"
  expect report '^1 connection: 1 disconnected$'
  expect_no report 7174
}

test_reads_pcapng_nanoseconds_and_pipes() {
  local expected format
  expected=$(verbena report "$captures/rc-rnr-nak.pcap")
  for format in pcapng nsecpcap; do
    editcap -F $format "$captures/rc-rnr-nak.pcap" converted
    expect_equal "$(verbena report converted)" "$expected"
    expect_equal "$(gzip <converted | zcat | verbena report -)" "$expected"
  done
}

test_reads_what_a_crash_left() {
  head -c 1200 "$captures/rping-ipv4.pcap" >partial.pcap
  run report 0 verbena report partial.pcap
  expect report '1 connected' 'ends in the middle of a frame'
}

test_reports_up_to_damage_and_fails() {
  { cat "$captures/lost-req.pcap" && head -c 400 /dev/zero | tr '\0' '\377'; } >damaged.pcap
  run report 1 verbena report damaged.pcap
  expect report 'the REQ was lost' 'reading stopped after frame 6'
}

test_explains_an_empty_capture() {
  head -c 24 "$captures/rping-ipv4.pcap" >none.pcap
  run report 0 verbena report none.pcap
  expect report '^0 connections' 'nothing here is for UDP port 4791'
}

test_does_not_judge_frames_that_it_could_not_read() {
  head -c 24 "$captures/rping-ipv4.pcap" >damaged.pcap
  head -c 400 /dev/zero | tr '\0' '\377' >>damaged.pcap
  run report 1 verbena report damaged.pcap
  expect report 'reading stopped after frame 0'
  expect_no report 'nothing here'
  head -c 60 "$captures/rping-ipv4.pcap" >partial.pcap
  run report 0 verbena report partial.pcap
  expect report 'ends in the middle of a frame'
  expect_no report 'nothing here'
}

test_names_what_is_wrong_with_a_file() {
  : >empty
  gzip <"$captures/lost-req.pcap" >zipped
  editcap -T ieee-802-11 "$captures/lost-req.pcap" wireless
  local file
  for file in 'missing:No such file' 'empty:is empty' '.:is a folder' 'zipped:zcat' 'wireless:802.11'; do
    run report 1 verbena report "${file%%:*}"
    expect report "${file#*:}"
  done
}

test_never_overwrites_the_capture() {
  cp "$captures/lost-req.pcap" only.pcap
  run report 1 verbena report only.pcap -o ./only.pcap
  expect report 'would overwrite the capture'
  cmp only.pcap "$captures/lost-req.pcap"
  run report 1 verbena report only.pcap -o missing/page.html
  expect report 'cannot write missing/page.html'
}

test_never_overwrites_another_capture() {
  local file
  for file in pcap nsecpcap pcapng; do editcap -F $file "$captures/lost-rep.pcap" $file; done
  gzip <pcap >zipped
  for file in pcap nsecpcap pcapng zipped; do
    cp $file before
    run report 1 verbena report -o $file "$captures/lost-req.pcap"
    expect report "would overwrite the capture $file"
    cmp $file before
  done
}

test_writes_the_page_to_standard_output() {
  echo 'an earlier page' >page.html
  run report 0 verbena report -o page.html "$captures/lost-req.pcap"
  verbena report -o - "$captures/lost-req.pcap" | cmp - page.html
  [[ ! -e ./- ]] || die 'it made a file named -'
}

test_fails_when_the_output_is_lost() {
  run report 1 verbena report "$captures/lost-req.pcap" -o /dev/full
  expect report 'No space left'
}

report_from_pipe() { ASAN_OPTIONS=${ASAN_OPTIONS:-}:quarantine_size_mb=0 exec verbena report -o page.html pipe; }
peak_kib() { awk '$1 == "VmHWM:" { print $2 }' "/proc/${process_of[report]}/status"; }

test_memory_does_not_grow_with_the_capture() {
  local peaks=() count
  mkfifo pipe
  for count in 30000 300000; do
    start report report_from_pipe
    {
      "$VERBENA_BUILD/tests/many_connections" $count >&3
      peaks+=("$(peak_kib)")
    } 3>pipe
    finish report
  done
  expect report '^300,000 connections: 300,000 rejected$'
  # Keeping 32 bytes for each would show.
  ((peaks[1] - peaks[0] < 8192)) || die "the peak grew from ${peaks[0]} KiB to ${peaks[1]} KiB"
}

test_shows_progress_only_on_a_terminal() {
  "$VERBENA_BUILD/tests/many_connections" 30000 >many.pcap
  # The pause after the first line holds the report up midway, however fast the machine is.
  local slowly='verbena report many.pcap | { read -r; sleep 0.3; tail -n 2; }'
  SHELL=/bin/bash script -qec "$slowly" /dev/null </dev/null >terminal.log
  expect terminal $'\r''\[#+ *\] +[0-9]+%'$'\r'' {47,}'$'\r''30,000 connections'
  run plain 0 bash -c "$slowly"
  expect plain '^30,000 connections'
  expect_no plain $'\r'
}

run_tests "$@"
