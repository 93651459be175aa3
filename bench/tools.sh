# shellcheck shell=bash
# Each function runs a public tool as server and client, and prints one figure. The arrays `server`
# and `client` are put in front of the two commands, and `address` is the server's.

server=() client=() address=192.0.2.1
# shellcheck disable=SC2034 # for the sets
soft=(verbena run --device soft --) networked=(verbena run --device soft --network eth0 --) \
  stock=() one_core=(taskset -c 0)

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
  local words=() output pid give_up
  while [[ $1 != -- ]]; do words+=("$1") && shift; done
  timeout 90 "${server[@]}" "${words[@]}" </dev/null &>/dev/null &
  pid=$!
  for ((give_up = SECONDS + 30; SECONDS < give_up; )); do
    sleep "${settle:-0.2}"
    output=$(timeout 60 "${client[@]}" "${@:2}" </dev/null 2>&1) && break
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

# four_pairs COMMAND...: runs a perftest figure four times at once, and prints the sum.
four_pairs() {
  local port
  for port in {18601..18604}; do "$@" -p "$port" & done | awk '{ sum += $1 } END { if (NR == 4) print sum }'
}

# These print the microseconds for one way.
stream_time() { pair rstream -C 1 "$@" -- rstream -C 1 "$@" -s "$address" | awk '/^custom/ { print $NF }'; }
fabric_time() { pair fi_pingpong -e msg "$@" -- fi_pingpong -e msg "$@" "$address" | awk 'NR == 2 { print $7 }'; }
# mpi_time TRANSPORTS PROGRAM...
mpi_time() {
  UCX_TLS=$1,self TMPDIR=$PWD timeout 120 mpirun -n 2 --oversubscribe --bind-to none --mca btl self \
    --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any "${@:2}" </dev/null | tail -n 1
}

# cmtime_steps PATTERN: the microseconds for each connection, over those steps.
cmtime_steps() {
  pair cmtime -c 1000 -- cmtime -c 1000 -s "$address" |
    awk -v steps="^($1) *:" '$0 ~ steps { sum += $NF } END { print sum }'
}
cmtime_setup() { cmtime_steps 'create id|resolve addr|resolve route|create qp|connect'; }

milliseconds_for() { hyperfine -N --runs 200 --style none --warmup 10 --export-csv /dev/stdout "$*" 2>/dev/null | awk -F , 'NR == 2 { print $4 * 1000 }'; }

# report_speed: MB/s at which `verbena report` reads a capture of 4 KiB writes, from the page cache.
report_speed() {
  local server=("${soft[@]}") client=(verbena run --device soft --pcap writes.pcap --)
  [[ -s writes.pcap ]] || perftest ib_write_bw -R -s 4096 -n 60000 >/dev/null
  hyperfine -N --runs 3 --style none --export-csv /dev/stdout 'verbena report writes.pcap' |
    awk -F , -v bytes="$(stat -c %s writes.pcap)" 'NR == 2 { print bytes / $4 / 1e6 }'
}

connections_a_second() { "$@" | awk 'NR == 1 { print $3 }'; }
bytes_for_each() { "$@" | awk 'NR == 2 { print $1 }'; }
time_for_each() { "$@" | awk 'NR == 1 { print $6 }'; }
