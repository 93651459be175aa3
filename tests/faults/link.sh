# shellcheck shell=bash
# A server and a client that share memory, or with FAULT_LINK=udp are on two hosts.
# at server|client [OPTION...] -- PROGRAM...: for `start` and `run`.
# fault NAME [SPEC...]: `verbena fault` for the server or the client.
if [[ ${FAULT_LINK:-} == udp ]]; then
  # shellcheck source=tests/network/lab.sh
  . "${0%/*}/../network/lab.sh"
  address=192.0.2.1
  declare -A host_of=([server]=a [client]=b)
  prepare_link() { [[ -e /run/netns/$(namespace a) ]] || two_hosts; }
  at() { on "${host_of[$1]}" --network eth0 "${@:2}"; }
  fault() { within "${host_of[$1]}" verbena fault "${process_of[$1]}" "${@:2}"; }
else
  # shellcheck source=tests/support/testing.sh
  . "${0%/*}/../support/testing.sh"
  PATH=$VERBENA_BUILD/tests/network-programs:$PATH
  address=$SANDBOX_ADDRESS
  prepare_link() { :; }
  at() { exec verbena run "${@:2}"; }
  fault() { verbena fault "${process_of[$1]}" "${@:2}"; }
fi

# start_server [OPTION...] -- PROGRAM...
start_server() {
  prepare_link
  start server at server --trace "$@"
  await server has_printed server '^verbena.*listening on'
}

# open_datagrams [OPTION...]: with the server running, starts a client for `send`.
open_datagrams() {
  rm -f input
  mkfifo input
  exec 3<>input
  start client send_input "$@"
  await client has_printed client '^ready'
}
send_input() { at client "$@" -- datagrams send "$address" <input; }
send() { printf '%s\n' "$@" >&3; }
received() { sed -n 's/^got //p' server.log | paste -sd' '; }
await_datagram() { await server has_printed server "^got $1\$"; }

stop() {
  kill "${process_of[$1]}"
  finish "$1" 143
}

now_ms() { echo $((${EPOCHREALTIME/[.,]/} / 1000)); }
# expect_elapsed SINCE LEAST: in milliseconds.
expect_elapsed() { (($(now_ms) - $1 >= $2)) || die "it took less than $2 ms"; }
