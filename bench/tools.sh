# shellcheck shell=bash
# Each function runs a public tool as server and client, and prints one figure. The arrays `server`
# and `client` are put in front of the two commands, and `address` is the server's.

server=() client=() address=192.0.2.1
# shellcheck disable=SC2034 # for the sets
soft=(verbena run --device soft --)

# sample WORK UNIT WHO COMMAND...
sample() { printf '%s\t%s\t%s\t%s\n' "$1" "$2" "$3" "$("${@:4}")"; }

# as PREFIX_ARRAY COMMAND...: with both ends behind that prefix as well.
as() {
  local -n prefix=$1
  local server=("${server[@]}" "${prefix[@]}") client=("${client[@]}" "${prefix[@]}")
  "${@:2}"
}

# pair SERVER_WORD... -- CLIENT_WORD...: prints the client's output. It tries the client again until
# the server is there to meet it.
pair() {
  local words=() output pid
  while [[ $1 != -- ]]; do words+=("$1") && shift; done
  timeout 120 "${server[@]}" "${words[@]}" </dev/null &>/dev/null &
  pid=$!
  for _ in {1..20}; do
    sleep "${settle:-0.2}"
    output=$(timeout 120 "${client[@]}" "${@:2}" </dev/null 2>&1) && break
  done
  kill $pid 2>/dev/null || true
  wait $pid || true
  echo "$output"
}

perftest() { pair "$@" -F -- "$@" -F "$address" | awk '$1 ~ /^[0-9]+$/ && NF > 4'; }
# The median, in microseconds.
latency() { perftest "$@" | awk '{ print $5 }'; }
# perftest and UCX both count MiB. These print MB/s.
bandwidth() { perftest "$@" -N | awk '{ print $4 * 1.048576 }'; }
message_rate() { perftest "$@" -N | awk '{ print $5 }'; }

ucx() { pair env UCX_TLS="$1" ucx_perftest -- env UCX_TLS="$1" ucx_perftest "$address" -f "${@:2}" | tail -n 1; }
ucx_latency() { ucx "$1" -t tag_lat "${@:2}" | awk '{ print $2 }'; }
ucx_bandwidth() { ucx "$1" -t tag_bw "${@:2}" | awk '{ print $6 * 1.048576 }'; }

# Microseconds for each connection, over all the steps up to connected.
cmtime_setup() {
  pair cmtime -c 1000 -- cmtime -c 1000 -s "$address" |
    awk '/^(create id|resolve addr|resolve route|create qp|connect) *:/ { sum += $NF } END { print sum }'
}

connections_a_second() { "$@" | awk 'NR == 1 { print $3 }'; }
time_for_each() { "$@" | awk 'NR == 1 { print $6 }'; }
