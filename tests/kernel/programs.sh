#!/bin/bash
# In the kernel guest, each of Debian's rdma_cm programs that works with the stock librdmacm works
# with ours. Those that a driver cannot run are listed here, and must fail with the stock one.
# usage: programs.sh rxe|siw BUILD_FOLDER [TEST...]
self=$(realpath "$0")
# shellcheck source=tests/support/testing.sh
. "${self%/*}/../support/testing.sh"
driver=$1
build=$(realpath "$2")
shift 2

if [[ ! -e /sys/class/infiniband/${driver}0 || -z ${SCRATCH:-} ]]; then
  options=(--timeout 1100)
  [[ $driver == rxe ]] || options+=("--$driver")
  exec "${self%/*}/../lab/kernel-guest" "${options[@]}" -- "$self" "$driver" "$build" "$@"
fi

host=192.0.2.1
time_limit=${TEST_TIME_LIMIT:-300}
# shellcheck disable=SC2031 # Each test derives its own node from this one.
export PATH=$build/bin:$PATH VERBENA_NODE=kernel
unset VERBENA_DEVICE
cd "$(mktemp -d)"

# iWARP has no datagrams, multicast, atomics, XRC or rdma_establish, and rxe has no XRC.
declare -A unsupported=(
  [rxe]=' xrc '
  [siw]=' xrc rping_own_qp udaddy mckey udpong ib_send_bw_ud ib_atomic_lat ib_atomic_bw '
)
is_unsupported() { [[ ${unsupported[$driver]} == *" ${PWD##*/} "* ]]; }

# Starting a process is dear under emulation, so waiting starts none.
mkfifo never
exec {never}<>never
sleep() { read -rt 0.05 -u "$never" || true; }
# A shell that starts no process may leave an ended child uncollected, which `kill -0` still finds.
is_running() {
  local stat
  read -r stat 2>/dev/null <"/proc/${process_of[$1]}/stat" && [[ $stat != *') Z '* ]]
}
has_printed() {
  local line
  while IFS= read -r line || [[ $line ]]; do [[ ! $line =~ $2 ]] || return 0; done <"$1.log"
  return 1
}

# A program that does not end is usually held by the kernel, so a failure shows where.
die() {
  local name
  echo "FAILED: $*"
  for name in "${!process_of[@]}"; do
    ! is_running "$name" || tail -v "/proc/${process_of[$name]}"/task/*/{stat,stack}
  done
  exit 1
} >&2

has_listener() { rdma resource show cm_id | grep -q 'state LISTEN'; }
has_udpong_port() { [[ $(</proc/net/udp) == *:$(printf %04X 7174)\ * ]]; }

# pair SERVER_COMMAND CLIENT_COMMAND [PATTERN]: both end well, and the client prints the pattern.
pair() {
  local server client
  read -ra server <<<"$1"
  read -ra client <<<"$2"
  if is_unsupported; then
    start server "${server[@]}"
    eventually succeeds_or_has_ended server "${stock_is_ready:-has_listener}"
    ! { timeout 5 "${client[@]}"; } >client.log 2>&1 || ! has_printed client "${3:-}" ||
      die 'it works with the stock library, so take it off the list'
    return
  fi
  start server verbena run --device kernel --trace -- "${server[@]}"
  await server has_printed server "^verbena.*(${ready:-listening on})"
  start client verbena run --device kernel --trace -- "${client[@]}"
  eventually has_ended client
  # perftest connects a second time without waiting for its server to listen again.
  if ((${tries:-1} > 1)) && has_printed client 'nothing listens'; then
    kill -KILL "${process_of[server]}"
    finish server 137
    tries=$((tries - 1)) pair "$@"
    return
  fi
  finish client
  finish server
  expect client "^verbena.* on ${driver}0 port 1" "${3:-}"
}

perftest() {
  local words="$* -R -F -n 20 -s 8"
  tries=5 pair "$words" "$words $host" '^ *8 +20 '
}

ucmatose_pair() {
  local words="ucmatose $*"
  # Its server sends first, which iWARP forbids: siw fails the connection if the data is early.
  [[ $driver == rxe ]] || words+=' -C 0'
  pair "$words" "$words -s $host" 'return status 0'
}

test_rping() { pair "rping -s -a $host -C 3 -V" "rping -c -a $host -C 3 -V -v" rdma-ping-2; }
test_rping_own_qp() { pair "rping -s -a $host -C 3 -V -q" "rping -c -a $host -C 3 -V -v -q" rdma-ping-2; }
test_ucmatose() { ucmatose_pair -c 3; }
test_ucmatose_migrating() { ucmatose_pair -m; }
test_udaddy() { pair udaddy "udaddy -s $host" 'return status 0'; }
test_mckey() {
  # The sender destroys its QP without waiting for its sends, so rxe may drop the last of them.
  local words="mckey -m 239.1.2.3 -b $host"
  ready=joined pair "$words -C 5" "$words -C 500 -s" 'return status 0'
}
test_rdma_client() { pair rdma_server "rdma_client -s $host" 'end 0'; }
test_rdma_xclient() { pair rdma_xserver "rdma_xclient -s $host" 'end 0'; }
test_xrc() { pair 'rdma_xserver -c x' "rdma_xclient -c x -s $host" 'end 0'; }
test_rstream() { pair 'rstream -T v -S 1000 -C 5 -I 1' "rstream -T v -S 1000 -C 5 -I 1 -s $host" ^custom; }
test_riostream() { pair 'riostream -S 1000 -C 5 -I 1' "riostream -S 1000 -C 5 -I 1 -s $host" ^custom; }

test_ib_send_lat() { perftest ib_send_lat; }
test_ib_send_bw() { perftest ib_send_bw; }
test_ib_send_bw_ud() { perftest ib_send_bw -c UD; }
test_ib_write_lat() { perftest ib_write_lat; }
test_ib_write_bw() { perftest ib_write_bw; }
test_ib_read_lat() { perftest ib_read_lat; }
test_ib_read_bw() { perftest ib_read_bw; }
test_ib_atomic_lat() { perftest ib_atomic_lat; }
test_ib_atomic_bw() { perftest ib_atomic_bw; }

# These servers never end.
test_cmtime() {
  serve server cmtime -b $host
  run client 0 verbena run --trace -- cmtime -s $host -c 20
  expect_equal "$(grep -c '^verbena.*established' client.log)" 20
}

test_rcopy() {
  head -c 100000 /dev/urandom >original
  serve server rcopy
  run client 0 verbena run -- rcopy original "$host:copy"
  cmp original copy
}

test_udpong() {
  local words=(udpong -S 64 -C 5)
  if is_unsupported; then
    stock_is_ready=has_udpong_port pair "${words[*]} -b $host" "${words[*]} -s $host" ^custom
    return
  fi
  start server verbena run -- "${words[@]}" -b $host
  await server has_udpong_port
  run client 0 verbena run -- "${words[@]}" -s $host
  expect client ^custom
}

test_each_device_can_be_chosen() {
  local choice
  for choice in "auto ${driver}0" 'soft verbena0'; do
    export VERBENA_DEVICE=${choice% *}
    serve server rdma_server
    run client 0 verbena run --trace -- rdma_client -s $host
    finish server
    expect client "^verbena.* on ${choice#* } port 1"
  done
}

test_a_refusal_is_explained() {
  run client 255 verbena run --trace -- rdma_client -s $host -p 9
  expect client "^verbena.*(nothing listens.*$host:9|$host:9.*nothing listens)"
}

test_explanations() {
  local left_out=''
  # iWARP has no reject reasons and no datagrams.
  [[ $driver == rxe ]] || left_out='*.No*:*.Rejected*:*.ClientThatGaveUp'
  SANDBOX_ADDRESS=$host run calls 0 verbena run --trace=json --trace-file trace.jsonl -- \
    "$build/tests/explain_test" --gtest_filter="AnyBackEnd.*-$left_out"
}

test_doctor() {
  run doctor 0 verbena doctor
  expect doctor '^ok +back end +kernel, because' "^ok +self-test .* on ${driver}0"
}

test_library_calls() {
  # The guest's kernel is too old for the newer calls, and AF_IB needs an InfiniBand port.
  local left_out='Newer.*:GidAddresses.*'
  [[ $driver == rxe ]] || left_out+=':Synchronous.*'
  SANDBOX_ADDRESS=$host run calls 0 \
    verbena run -- "$build/tests/rdmacm_test" --gtest_filter="-$left_out"
  expect calls 'OK . OldKernel'
}

run_tests "$@"
