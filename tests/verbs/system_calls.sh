#!/bin/bash
# A thread that polls makes no system call for a message. usage: system_calls.sh VERBS_TEST
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"
program=$1

test_polling_makes_none_for_each_message() {
  # Reading the clock is a system call only on machines with no usable cycle counter. LeakSanitizer
  # cannot work under a tracer.
  ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 run traffic 0 strace -qq -o calls -e 'trace=!clock_gettime' \
    verbena run -- "$program" --gtest_filter='*TwentyThousandPolledMessages'
  expect traffic 'PASSED +\] 1 test'
  local calls
  calls=$(wc -l <calls)
  echo "        $calls system calls, with start-up, for 20,000 messages"
  ((calls < 4000)) || die "too many: $(cut -d'(' -f1 calls | sort | uniq -c | sort -rn | head -3)"
}

run_tests
