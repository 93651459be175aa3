# shellcheck shell=bash
# For shell tests that run in tests/support/sandbox. A script defines functions named test_*, and
# ends with `run_tests "$@"`. Programs' output goes to NAME.log, which is shown if the test fails.
set -euo pipefail

declare -A process_of
time_limit=${TEST_TIME_LIMIT:-60}

die() {
  echo "FAILED: $*" >&2
  exit 1
}

# start NAME COMMAND...: starts the command in the background.
start() {
  : >"$1.log"
  "${@:2}" >>"$1.log" 2>&1 &
  process_of[$1]=$!
}

is_running() { kill -0 "${process_of[$1]}" 2>/dev/null; }
has_ended() { ! is_running "$1"; }
has_printed() { grep -aqE -- "$2" "$1.log"; }
listens_on_tcp() { [[ $(ss -Hltn "sport = :$1") ]]; }

# eventually COMMAND...: repeats the command until it succeeds.
eventually() {
  local deadline=$((SECONDS + time_limit))
  until "$@"; do
    ((SECONDS < deadline)) || die "waited $time_limit s for: $*"
    sleep 0.01
  done
}

# await NAME COMMAND...: the same, but it fails at once if NAME ends first.
await() {
  eventually succeeds_or_has_ended "$@"
  "${@:2}" || die "$1 ended before: ${*:2}"
}
succeeds_or_has_ended() { "${@:2}" || has_ended "$1"; }

# finish NAME [STATUS]: waits for it to end with that status, by default 0.
finish() {
  local status=0
  eventually has_ended "$1"
  wait "${process_of[$1]}" 2>/dev/null || status=$?
  ((status == ${2:-0})) || die "$1 ended with status $status, not ${2:-0}"
}

# expect NAME PATTERN...: its output has a line for each extended regular expression.
expect() {
  local pattern
  for pattern in "${@:2}"; do has_printed "$1" "$pattern" || die "$1 did not print /$pattern/"; done
}

expect_no() { ! has_printed "$1" "$2" || die "$1 printed /$2/"; }
expect_equal() { [[ $1 == "$2" ]] || die "got [$1], expected [$2]"; }

# run NAME STATUS COMMAND...: runs the command to its end.
run() {
  start "$1" "${@:3}"
  finish "$1" "$2"
}

# serve NAME PROGRAM...: starts it under verbena, and waits until it has called rdma_listen.
serve() {
  start "$1" verbena run --trace -- "${@:2}"
  await "$1" has_printed "$1" '^verbena.*listening on'
}

# serve_tcp NAME PORT PROGRAM...: the same for a program whose peers first meet over TCP.
serve_tcp() {
  start "$1" verbena run -- "${@:3}"
  await "$1" listens_on_tcp "$2"
}

# client PROGRAM...: runs it under verbena as "client". It and "server" must both end well.
client() {
  run client 0 verbena run -- "$@"
  finish server
}

free_tcp_port() {
  local port
  until port=$((10000 + RANDOM % 20000)) && [[ -z $(ss -Hatn "sport = :$port") ]]; do :; done
  echo "$port"
}

end_test() {
  local status=$? log running
  mapfile -t running < <(jobs -pr)
  ((${#running[@]} == 0)) || { kill -KILL "${running[@]}" && wait; } 2>/dev/null || true
  ((status != 0)) || return 0
  for log in *.log; do [[ ! -f $log ]] || tail -v -n 40 "$log"; done
}

# run_tests [NAME...]: runs those tests, or all, each in a folder and a node of its own.
run_tests() {
  local names=("$@") name status failed=0
  (($#)) || mapfile -t names < <(compgen -A function test_ | sed 's/^test_//')
  for name in "${names[@]}"; do
    set +e
    (
      set -e
      mkdir "$name"
      cd "$name"
      export VERBENA_NODE=$VERBENA_NODE-$BASHPID
      trap end_test EXIT
      "test_$name"
    )
    status=$?
    set -e
    if ((status == 0)); then echo "ok      $name"; else echo "FAILED  $name"; failed=1; fi
  done
  return $failed
}
