# shellcheck shell=bash
# What each set measures in one round.
# shellcheck source=bench/tools.sh
. "${BASH_SOURCE[0]%/*}/tools.sh"

host_round() {
  local work='Connect, accept and close, on the host'
  sample "$work" 'a second' verbena connections_a_second "${soft[@]}" connection_rate cycle 100000
  sample "$work" 'a second' TCP connections_a_second connection_rate tcp 5000
  work='One connection at a time, on the host'
  sample "$work" µs verbena time_for_each "${soft[@]}" connection_rate cycle 20000 1
  sample "$work" µs TCP time_for_each connection_rate tcp-byte 5000
  sample 'cmtime -c 1000, on the host' µs verbena as soft cmtime_setup
  work='ib_send_lat, 8 B, on the host'
  sample "$work" µs verbena as soft latency ib_send_lat -s 8 -n 100000
  sample "$work" µs UCX ucx_latency posix,cma -s 8 -n 100000
  work='ib_write_bw, 64 KiB, on the host'
  sample "$work" MB/s verbena as soft bandwidth ib_write_bw -s 65536 -n 50000
  sample "$work" MB/s UCX ucx_bandwidth posix,cma -s 65536 -n 30000
}

network_round() {
  local work='ib_write_bw, 64 KiB, two namespaces, MTU 9000'
  sample "$work" MB/s verbena as networked bandwidth ib_write_bw -s 65536 -n 10000 -x 0
  sample "$work" MB/s 'UCX over TCP' ucx_bandwidth tcp -s 65536 -n 10000
  work='ib_send_lat, 8 B, two namespaces'
  sample "$work" µs verbena as networked latency ib_send_lat -s 8 -n 20000 -x 0
  sample "$work" µs 'UCX over TCP' ucx_latency tcp -s 8 -n 20000
}

# guest_round WHO PREFIX_ARRAY
guest_round() {
  local -n in_front=$2
  [[ $1 == siw ]] || sample 'cmtime -c 1000, in one guest' µs "$1" as "$2" cmtime_setup
  sample 'ib_send_lat, 8 B, in one guest' µs "$1" as "$2" latency ib_send_lat -s 8 -n 5000 -R
  sample 'ib_write_lat, 8 B, in one guest' µs "$1" as "$2" latency ib_write_lat -s 8 -n 1000 -R
  sample 'ib_write_bw, 64 KiB, in one guest' MB/s "$1" as "$2" bandwidth ib_write_bw -s 65536 -n 2000 -R
  sample 'ibv_reg_mr and ibv_dereg_mr, 1 MiB, in one guest' µs "$1" "${in_front[@]}" costs register 1048576
}

# guests_round WHO PREFIX_ARRAY
guests_round() {
  sample 'ib_send_lat, 8 B, two guests' µs "$1" as "$2" latency ib_send_lat -s 8 -n 1000 -R
  sample 'ib_write_bw, 64 KiB, two guests' MB/s "$1" as "$2" bandwidth ib_write_bw -s 65536 -n 300 -R
}

scale_round() {
  local held work
  for held in 1,000 100,000; do
    sample "$held connections held: time for each" µs verbena time_for_each "${soft[@]}" connection_rate hold "${held/,/}"
  done
  sample '100,000 connections held: memory for each' bytes verbena bytes_for_each "${soft[@]}" connection_rate hold 100000
  sample '128 processes all to all: most memory in one' MB verbena "${soft[@]}" costs mesh 128
  sample 'CPU time of a connected process in 2 idle seconds' µs verbena "${soft[@]}" costs idle 2
  sample 'verbena run -- true' ms verbena milliseconds_for "${soft[@]}" true
  sample 'verbena run -- true' ms 'true alone' milliseconds_for true
  work='ib_send_lat, 8 B, both ends on one core'
  sample "$work" µs verbena as one_core as soft latency ib_send_lat -s 8 -n 20000
  sample "$work" µs 'TCP sockets' as one_core stream_time -T s -T b -S 8 -I 20000
  sample 'ib_write_lat, 8 B, both ends on one core' µs verbena as one_core as soft latency ib_write_lat -s 8 -n 200
  sample 'ib_write_bw, 64 KiB, both ends on one core' MB/s verbena as one_core as soft bandwidth ib_write_bw -s 65536 -n 20000
  sample 'ib_write_bw, 64 KiB, 8 processes: all together' MB/s verbena four_pairs as soft bandwidth ib_write_bw -s 65536 -D 2
  sample 'ib_send_bw, 8 B, 8 processes: all together' 'M a second' verbena four_pairs as soft message_rate ib_send_bw -s 8 -D 2
  work='Two threads, each with its own QPs'
  sample "$work" 'M a second' verbena "${soft[@]}" costs threads 2
  sample "$work" 'M a second' 'one thread' "${soft[@]}" costs threads 1
}

breadth_round() {
  local verb
  for verb in write read atomic; do
    sample "ib_${verb}_lat, 8 B" µs verbena as soft latency ib_${verb}_lat -n 20000 -s 8
  done
  sample 'ib_send_lat, 8 B, UD' µs verbena as soft latency ib_send_lat -c UD -s 8 -n 50000
  sample 'ib_send_lat, 8 B, SRQ' µs verbena as soft latency ib_send_lat --use-srq -s 8 -n 50000
  sample 'ib_send_lat, 8 B, events' µs verbena as soft latency ib_send_lat -e -s 8 -n 20000
  sample 'ib_write_bw, 2 B' 'M a second' verbena as soft message_rate ib_write_bw -s 2 -n 1000000
  sample 'ib_write_bw, 2 B, 1,000 QPs' 'M a second' verbena as soft message_rate ib_write_bw -s 2 -q 1000 -n 1000
  sample 'ib_write_bw, 64 KiB, 1,000 QPs, out of cache' MB/s verbena as soft bandwidth ib_write_bw -s 65536 -q 1000 -n 20 -t 4
  sample 'ib_atomic_bw' 'M a second' verbena as soft message_rate ib_atomic_bw -n 500000
  sample 'ibv_reg_mr and ibv_dereg_mr, 4 KiB' µs verbena "${soft[@]}" costs register 4096
  sample 'ibv_reg_mr and ibv_dereg_mr, 64 MiB' µs verbena "${soft[@]}" costs register $((64 << 20))
  sample 'cmtime -c 1000, disconnect' µs verbena as soft cmtime_steps disconnect
  sample 'verbena report, 250 MB of 4 KiB writes' MB/s verbena report_speed
}

# One way, through each middleware's verbs transport and through its own TCP one.
middleware_round() {
  local name bytes count
  while read -r bytes count name; do
    sample "rstream, $name" µs verbena as soft stream_time -S "$bytes" -I "$count"
    sample "rstream, $name" µs TCP stream_time -T s -S "$bytes" -I "$count"
    sample "fi_pingpong, $name" µs verbena as soft fabric_time -p verbs -S "$bytes" -I "$count"
    sample "fi_pingpong, $name" µs TCP fabric_time -p tcp -S "$bytes" -I "$count"
    sample "ucx_perftest, $name" µs verbena as soft ucx_latency rc_v,ud_v -s "$bytes" -n "$count" -w 100
    sample "ucx_perftest, $name" µs TCP ucx_latency tcp -s "$bytes" -n "$count" -w 100
    sample "Open MPI over UCX, $name" µs verbena mpi_time rc_v,ud_v "${soft[@]}" ./mpi_pingpong "$bytes" "$count"
    sample "Open MPI over UCX, $name" µs TCP mpi_time tcp ./mpi_pingpong "$bytes" "$count"
  done <<END
8 30000 8 B
$((1 << 20)) 500 1 MiB
END
}

# For the plot: the work is a number of bytes.
sizes_round() {
  local verb bytes count
  for bytes in 2 16 128 1024 8192 65536 524288 $((4 << 20)) $((64 << 20)); do
    count=$(((1 << 30) / (bytes + 2048) + 5))
    for verb in send write read; do
      sample $bytes MB/s "ib_${verb}_bw" as soft bandwidth "ib_${verb}_bw" -s $bytes -n $count
    done
    sample $bytes MB/s UCX ucx_bandwidth posix,cma -s $bytes -n $count -w $((count / 10))
  done
}
