#!/bin/bash
# Runs the CI job of docs/faults.md as it is printed.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"
project=${0%/*}/../..

# run_job STATUS: with the shell that GitHub Actions uses.
run_job() {
  sed -n '/^ *run: |$/,/^```$/p' "$project/docs/faults.md" | sed '1d; $d' >job.sh
  run job "$1" bash -e job.sh
}

test_the_job_passes() {
  cp -R "$project/examples" .
  run_job 0
  expect_equal "$(grep -c '^survived ' job.log)" 5
}

test_the_job_finds_a_client_that_skips_the_failed_record() {
  mkdir examples
  sed 's|/\* The record is sent again on the next connection. \*/|++*next;|' \
    "$project/examples/reconnect.c" >examples/reconnect.c
  run_job 1
  expect job '^survived reject'
  expect client '^3 of 100 records are wrong'
}

run_tests "$@"
