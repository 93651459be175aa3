#!/bin/bash
# UCX, libfabric and other programs of Debian's, unmodified, and told to use nothing but verbs.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"

ucx() {
  local port
  port=$(free_tcp_port)
  export UCX_TLS=rc_v,ud_v UCX_LOG_LEVEL=info
  serve_tcp server "$port" ucx_perftest -p "$port"
  client ucx_perftest -p "$port" 127.0.0.1 -w 10 -n 200 "$@"
  expect client 'rc_verbs/verbena0:1' '^Final: +200 '
  expect_no client 'ERROR|WARN'
}

test_ucx_short_messages() { ucx -t tag_lat -s 8; }
test_ucx_rendezvous() { ucx -t tag_bw -s 1000000; }
test_ucx_one_sided() { ucx -t ucp_get -s 65536; }
test_ucx_atomics() { ucx -t ucp_fadd -s 8; }

fabric() {
  local port options=("$@" -d verbena0 -c -I 20)
  port=$(free_tcp_port)
  serve_tcp server "$port" fi_pingpong "${options[@]}" -B "$port"
  client fi_pingpong "${options[@]}" -P "$port" "$SANDBOX_ADDRESS"
  expect client '^64 +20 +=20 ' '^1m +20 +=20 '
}

test_libfabric_msg() { fabric -p verbs -e msg; }
test_libfabric_rdm() { fabric -p 'verbs;ofi_rxm' -e rdm; }

test_qperf() {
  local port
  port=$(free_tcp_port)
  serve_tcp server "$port" qperf -lp "$port"
  client qperf -lp "$port" "$SANDBOX_ADDRESS" -cm1 -t 1 rc_lat rc_rdma_write_bw rc_rdma_read_lat quit
  expect client '^rc_lat:' '^rc_rdma_read_lat:' 'latency += ' 'bw += '
  expect_no client 'failed'
}

test_fio() {
  local verb job=(--name=job --ioengine=rdma --port=8998 --bs=64k --size=4m)
  # fio allows no RNR retries, so its server needs a receive for every message.
  for verb in write read send; do
    serve server fio "${job[@]}" --rw=read --iodepth=128
    client fio "${job[@]}" --rw=write --iodepth=4 --hostname="$SANDBOX_ADDRESS" --verb=$verb
    expect client 'err= 0' 'io=4096KiB'
  done
}

# pingpong PATTERN PROGRAM [OPTION...]
pingpong() {
  local port
  port=$(free_tcp_port)
  serve_tcp server "$port" "${@:2}" -p "$port" -g 0 -n 200
  client "${@:2}" -p "$port" -g 0 -n 200 127.0.0.1
  expect client "$1"
  expect_no client 'invalid data|verbena'
}

test_ibv_uc_pingpong() { pingpong '^200 iters in' ibv_uc_pingpong -c; }
test_ibv_xsrq_pingpong() { pingpong '^success' ibv_xsrq_pingpong; }
test_work_request_calls() { pingpong '^200 iters in' ibv_rc_pingpong -c -N; }
test_timestamps() { pingpong '^Average receive completion clock cycles = [1-9]' ibv_rc_pingpong -t; }
test_on_demand_paging() { pingpong '^200 iters in' ibv_rc_pingpong -c -o -P; }
test_implicit_on_demand_paging() { pingpong '^200 iters in' ibv_rc_pingpong -c -o -O; }

test_rdma_xclient() {
  local type
  for type in r x; do
    serve server rdma_xserver -c $type
    client rdma_xclient -c $type -s "$SANDBOX_ADDRESS"
    expect client 'end 0'
  done
}

run_tests "$@"
