#!/bin/bash
# Verbena (192.0.2.2) against the kernel's rxe (192.0.2.1), in one guest that runs what it is sent.
# shellcheck disable=SC2317 # run_tests finds the tests by name
# shellcheck source=tests/network/lab.sh
. "${0%/*}/lab.sh"
time_limit=180
export SCRATCH=$LAB_FOLDER/scratch

# in_guest PROGRAM...: for `start` and `run`. Its output appears when it ends.
in_guest() {
  local job=$SCRATCH/$BASHPID
  printf '%q ' "$@" >"$job.new"
  mv "$job.new" "$job.job"
  eventually test -s "$job.status"
  cat "$job.output"
  return "$(<"$job.status")"
}

kernel_listens() { (in_guest sh -c 'rdma resource show cm_id | grep -q LISTEN'); }

# both_ways SERVER_WORDS CLIENT_WORDS: over each IP version, with each stack as the server.
# In both, @ stands for the server's address.
# shellcheck disable=SC2086
both_ways() {
  local net
  for net in 192.0.2. 2001:db8::; do
    start server in_guest ${1//@/${net}1}
    await server kernel_listens
    run client 0 net host ${2//@/${net}1}
    finish server
    listen server host --network eth0 -- ${1//@/${net}2}
    run client 0 in_guest ${2//@/${net}2}
    finish server
  done
}

test_rping() {
  local size
  for size in 64 60000; do
    both_ways "rping -s -V -C 3 -S $size -a @" "rping -c -V -C 3 -S $size -a @"
  done
}

test_ucmatose() { both_ways 'ucmatose -c 4 -b @' 'ucmatose -c 4 -s @'; }
test_udaddy() { both_ways 'udaddy -b @' 'udaddy -s @'; }

kernel_has_joined() { (in_guest sh -c "ip maddress show eth0 | grep -q $1"); }

# mckey destroys its QP as soon as it has posted, which can be before rxe has sent anything.
kernel_sends_enough() {
  run sender 0 in_guest mckey -m "$1" -b 192.0.2.1 -s
  has_printed receiver 'data transfers complete'
}

test_mckey() {
  local group=239.1.2.3
  start receiver net host stdbuf -oL mckey -m "$group" -b 192.0.2.2
  await receiver has_printed receiver joined
  eventually kernel_sends_enough "$group"
  finish receiver
  expect receiver 'data transfers complete'

  start receiver in_guest mckey -m "$group" -b 192.0.2.1
  await receiver kernel_has_joined "$group"
  run sender 0 net host mckey -m "$group" -b 192.0.2.2 -s
  finish receiver
  expect receiver 'data transfers complete'
}

test_rsockets() {
  local program
  for program in r{,io}stream' -T v -T b -B 16384 -S 50000 -C 3 -I 3'; do
    both_ways "$program -b @" "$program -s @"
  done
}

test_checked_data() {
  both_ways 'exchange --listen @ 7000 1' 'exchange --bytes 3000000 --largest 100000 --connect @ 7000'
}

# gid_index DEVICE_LISTING ADDRESS
gid_index() { sed -n "s/.*GID\[ *\([0-9]*\)\]:\s*\(::ffff:\)\?$2,.*/\1/p" "$1.log" | head -1; }
kernel_listens_on_tcp() { (in_guest sh -c "ss -Hltn 'sport = :18515' | grep -q ."); }

# perftest finds its peer over IPv4 in either case. The GID index chooses what RoCE runs over.
# The long timeout is for a guest that has to wait for a processor.
test_perftest() {
  run theirs 0 in_guest ibv_devinfo -v
  run ours 0 net host ibv_devinfo -v
  local net program ours theirs
  for net in 192.0.2. 2001:db8::; do
    for program in ib_{send,write,read,atomic}_bw; do
      ours=("$program" -F -n 20 -u 20 -x "$(gid_index ours "${net}2")")
      theirs=("$program" -F -n 20 -u 20 -x "$(gid_index theirs "${net}1")")
      start server in_guest "${theirs[@]}"
      await server kernel_listens_on_tcp
      run client 0 net host "${ours[@]}" 192.0.2.1
      finish server
      start server net host "${ours[@]}"
      await server has_tcp_listener host 18515
      run client 0 in_guest "${theirs[@]}" 192.0.2.2
      finish server
    done
  done
}

test_each_side_learns_of_the_others_death_and_absence() {
  start server in_guest exchange --listen 192.0.2.1 7000 1
  await server kernel_listens
  start client on host --network eth0 --keepalive 4s -- exchange --hold --connect 192.0.2.1 7000
  await client has_printed client checked
  sleep 6
  expect_no client '^disconnected'
  kill -KILL "${process_of[client]}"
  finish server

  listen server host --network eth0 -- exchange --listen 192.0.2.2 7000 1
  run client 1 in_guest exchange --connect 192.0.2.2 7001
  expect client 'REJECTED, status 8'
  run client 1 net host exchange --connect 192.0.2.1 7001
  expect client 'REJECTED, status 8'
}

test_the_port_that_rxe_holds_is_reported() {
  run refused 125 in_guest verbena run --network eth0 -- true
  expect refused 'port 4791 on 192.0.2.1 is taken.*rxe'
}

namespace() { echo "$1"; }
add_host host
within host ip tuntap add eth0 mode tap
within host ip link set eth0 txqueuelen 4096
number host 2
mkdir "$SCRATCH"
# shellcheck disable=SC2016
start guest "$here/../lab/kernel-guest" --netns host --tap eth0 --scratch "$SCRATCH" --timeout 900 \
  --addr 192.0.2.1/24 --addr 2001:db8::1/64 -- bash -c '
  cd "$SCRATCH" && shopt -s nullglob && echo ready
  until [[ -e end ]]; do
    for job in *.job; do
      job=${job%.job} && mv "$job.job" "$job.sh"
      { (. "./$job.sh") &>"$job.output"; echo $? >"$job.status"; } &
    done
    read -rt 0.05 <> <(:) || :
  done'
# Preparing the guest can take minutes the first time.
time_limit=900 await guest has_printed guest ready
start capture ip netns exec host dumpcap -q -B 64 -i eth0 -w sent.pcapng \
  -f 'udp dst port 4791 and (src 192.0.2.2 or src 2001:db8::2)'
await capture has_printed capture '^File:'

status=0
run_tests "$@" || status=1
touch "$SCRATCH/end"
finish guest

kill "${process_of[capture]}"
finish capture
# The others guess at protocols inside programs' payloads.
tshark -r sent.pcapng --disable-protocol={rpcordma,smb_direct,iser,nvme-rdma,smc,lnet,infiniband_sdp} \
  -T fields -e infiniband.bth.opcode -e _ws.malformed >decoded 2>tshark.log
show "tshark read $(wc -l <decoded) packets, with opcodes $(cut -f1 decoded | sort -nu | xargs)"
[[ -s decoded ]] || die 'nothing was captured'
! grep -vxP '\d+\t' decoded || die 'tshark cannot decode those'
exit $status
