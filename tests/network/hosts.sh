#!/bin/bash
# Verbena to verbena, between network namespaces.
# shellcheck source=tests/network/lab.sh
. "${0%/*}/lab.sh"

# checked_exchange ADDRESS [BYTES]: from b to a listener on a.
checked_exchange() {
  listen server a --network eth0 -- exchange --listen :: 7000 1
  run client 0 net b exchange --bytes "${2:-1000000}" --largest 100000 --connect "$1" 7000
  finish server
  expect client checked
}

test_data_arrives_over_each_kind_of_address() {
  two_hosts
  checked_exchange 192.0.2.1
  expect server 'accepted at .*192.0.2.1 with GID ::ffff:192.0.2.1 from ::ffff:192.0.2.2$'
  checked_exchange 2001:db8::1
  expect server 'accepted at 2001:db8::1 with GID 2001:db8::1 from 2001:db8::2$'
  checked_exchange fe80::1%eth0
  expect server 'accepted at fe80::1 with GID fe80::1 from fe80::2$'
  eventually lacks_udp_port a
}

test_without_the_option_no_port_opens() {
  two_hosts
  listen server a -- exchange --listen :: 7000 1
  lacks_udp_port a || die 'a UDP port is open'
  run client 1 on b -- exchange --connect 192.0.2.1 7000
  expect client '^verbena: 192.0.2.1 is on another host.*--network eth0$'
  expect_equal "$(grep -c '^verbena' client.log)" 1

  # Nor does a neighbour's --network expose it.
  listen neighbour a --network eth0 -- exchange --listen :: 7001 1
  run client 1 net b exchange --connect 192.0.2.1 7000
  expect client 'REJECTED, status 8'
}

test_naming_an_address_exposes_no_other() {
  two_hosts
  within a ip address add 192.0.2.11/24 dev eth0
  listen server a --network 192.0.2.11 -- exchange --listen :: 7000 1
  run client 1 net b exchange --connect 192.0.2.1 7000
  expect client UNREACHABLE
  run client 0 net b exchange --connect 192.0.2.11 7000
  finish server
}

test_the_systems_rdma_libraries_are_not_needed() {
  two_hosts
  # `within` gives each command a mount namespace of its own.
  # shellcheck disable=SC2016
  local without=(within a sh -c 'for library in /usr/lib/*/libibverbs.so.1 /usr/lib/*/librdmacm.so.1; do
    mount --bind /dev/null "$library"; done; exec "$@"' -)
  run plain 127 "${without[@]}" rping
  listen server b --network eth0 -- rping -s -V
  run client 0 "${without[@]}" verbena run --network eth0 -- rping -c -V -C 3 -a 192.0.2.2
  finish server
}

test_bad_options_are_refused() {
  two_hosts
  run bad 125 on a --network eth9 -- true
  expect bad 'one of its interfaces: lo, eth0'
  run bad 125 on a --network 192.0.2.2 -- true
  expect bad 'not an address of this host'
  run bad 125 on a --keepalive soon -- true
  expect bad 'such as 500ms'
}

test_rsockets() {
  two_hosts
  local address checked=(-T v -T b -S 100000 -C 10 -I 3)
  for address in 192.0.2.1 2001:db8::1 fe80::1%eth0; do
    listen server a --network eth0 -- rstream "${checked[@]}" -b $address
    run client 0 net b rstream "${checked[@]}" -s $address
    finish server
    start "datagrams-$address" net a udpong -T b -b $address
    run client 0 on b --network eth0 --trace -- udpong -T b -S 1000 -C 300 -s $address
    expect client '^custom +1000 +[1-9]' 'rsocket datagrams to .* now go to QP'
  done
}

test_datagrams_and_multicast() {
  two_hosts
  local group own peer
  for own in 192.0.2.1 2001:db8::1; do
    listen server a --network eth0 -- udaddy -b $own
    run client 0 net b udaddy -s $own
    finish server
  done
  while read -r group own peer; do
    start receiver net a stdbuf -oL mckey -m "$group" -b "$own"
    start second net a stdbuf -oL mckey -m "$group" -b "$own"
    await receiver has_printed receiver joined
    await second has_printed second joined
    run sender 0 net b mckey -m "$group" -b "$peer" -s
    finish receiver
    finish second
  done <<<$'239.1.2.3 192.0.2.1 192.0.2.2\nff0e::1:2 2001:db8::1 2001:db8::2'
}

test_queue_pairs_connected_by_hand() {
  two_hosts
  local program
  # The one that polls ends with an ACK that is still waiting for a reply.
  # shellcheck disable=SC2086
  for program in ibv_{rc,uc,ud}'_pingpong -e' 'ibv_rc_pingpong -s 64'; do
    start server net a $program -g 0 -n 100 -c
    await server has_tcp_listener a 18515
    run client 0 net b $program -g 0 -n 100 -c 192.0.2.1
    finish server
    expect_no server invalid
  done
}

test_a_request_goes_to_the_listener_of_its_device() {
  two_hosts
  add_host c
  cable a eth1 c eth0
  within a ip address add 198.51.100.1/24 dev eth1
  within a ip address add 198.51.100.11/24 dev eth1
  within c ip address add 198.51.100.2/24 dev eth0
  within a ip link set eth1 up
  within c ip link set eth0 up
  eventually is_up c eth0
  local both=(--network eth0 --network eth1)
  listen first a "${both[@]}" -- exchange --listen 192.0.2.1 7000 1
  listen any a "${both[@]}" -- exchange --listen 0.0.0.0 7001 2

  run client 1 net c exchange --connect 198.51.100.1 7000
  expect client REJECTED
  # The right address, but through the wrong device.
  within c ip route add 192.0.2.1 dev eth0
  run client 1 net c exchange --connect 192.0.2.1 7000
  expect client REJECTED
  expect_no first accepted

  listen second a "${both[@]}" -- exchange --listen 198.51.100.1 7000 1
  run client 0 net c exchange --connect 198.51.100.1 7000 --connect 198.51.100.11 7001
  run client 0 net b exchange --connect 192.0.2.1 7000 --connect 192.0.2.1 7001
  finish first && finish second && finish any
  expect any 'at 198.51.100.11 with GID ::ffff:198.51.100.11' 'at 192.0.2.1 with GID ::ffff:192.0.2.1'

  listen server a "${both[@]}" -- udaddy -b 192.0.2.1
  start client net c stdbuf -oL udaddy -s 192.0.2.1
  eventually has_printed client UNREACHABLE
  run client 0 net b udaddy -s 192.0.2.1
  finish server

  # The source address follows the routing table.
  within a ip route add 198.51.100.2 dev eth1 src 198.51.100.11
  listen server c --network eth0 -- exchange --listen :: 7000 1
  run client 0 on a "${both[@]}" -- exchange --connect 198.51.100.2 7000
  expect server 'from ::ffff:198.51.100.11'
  run client 1 net a exchange --connect 198.51.100.2 7000
  expect client 'run with --network eth1'
}

test_macvlan_and_a_bridge_with_an_address() {
  add_host a
  add_host b
  add_host parent
  cable a port parent uplink
  within a ip link add eth0 type bridge
  within a ip link set port master eth0 up
  within parent ip link set uplink up
  within parent ip link add eth0 link uplink netns "$(namespace b)" type macvlan mode bridge
  number a 1
  number b 2
  eventually is_up a eth0
  eventually is_up b eth0
  checked_exchange 192.0.2.1
  checked_exchange 2001:db8::1
}

test_address_and_link_changes_reach_a_running_program() {
  two_hosts
  start events net a stdbuf -oL ibv_asyncwatch
  await events has_printed events 'async event FD'
  listen server a --network eth0 -- exchange --listen :: 7000 2
  listen bound a --network eth0 -- exchange --listen 192.0.2.1 7001 1
  within a ip address add 192.0.2.99/24 dev eth0
  await events has_printed events GID_CHANGE
  await server has_printed server 'receiving RoCEv2 at 192.0.2.99'
  run client 0 net b exchange --connect 192.0.2.99 7000
  expect server 'with GID ::ffff:192.0.2.99'

  within a ip link set eth0 address 02:00:00:00:00:07
  await bound has_printed bound 'address changed'
  within b ip link set eth0 down
  await events has_printed events PORT_ERR
  within b ip link set eth0 up
  await events has_printed events PORT_ACTIVE
  run client 0 net b exchange --connect 192.0.2.1 7000
  finish server
}

test_named_addresses_keep_their_gids_on_a_host_with_too_many() {
  two_hosts
  printf 'address add 198.18.0.%s/32 dev lo\n' {1..255} | within a ip -batch -
  checked_exchange 192.0.2.1
  checked_exchange 2001:db8::1
  expect server "only 256 of this host's 260 addresses fit"
}

test_a_port_that_is_taken_is_reported() {
  two_hosts
  listen server a --network eth0 -- exchange --listen :: 7000 1
  run other 125 on a --node other --network eth0 -- true
  expect other 'UDP port 4791 on 192.0.2.1 is taken'
}

test_an_adapters_interface_is_refused() {
  two_hosts
  # shellcheck disable=SC2016
  run refused 125 within a sh -c 'mount -t tmpfs net /sys/class/net &&
    mkdir -p /sys/class/net/eth0/device/infiniband/mlx5_0 && verbena run --network eth0 -- true'
  expect refused 'eth0 belongs to the RDMA adapter mlx5_0'
}

test_a_killed_program_is_disconnected_and_the_others_go_on() {
  two_hosts
  listen server a --network eth0 -- exchange --listen :: 7000 3
  local name killed_at
  for name in killed stopped; do
    start $name net b exchange --hold --connect 192.0.2.1 7000
    await $name has_printed $name checked
  done
  kill -STOP "${process_of[stopped]}"
  start busy net b exchange --bytes 300000000 --connect 192.0.2.1 7000
  await busy has_printed busy established
  killed_at=$(microseconds)
  kill -KILL "${process_of[killed]}"
  await server has_printed server '^disconnected'
  show "kill to DISCONNECTED: $(($(awk '/^disconnected/ { print $3; exit }' server.log) - killed_at)) us"
  finish busy
  # The last process of its node.
  kill -KILL "${process_of[stopped]}"
  finish server
  eventually lacks_udp_port b
}

test_a_forked_child_does_not_hide_its_parents_death() {
  two_hosts
  listen server a --network eth0 -- exchange --listen :: 7000 1
  start parent net b exchange --hold --connect 192.0.2.1 7000 --fork
  await parent has_printed parent checked
  local child
  child=$(xargs <"/proc/${process_of[parent]}/task/${process_of[parent]}/children")
  kill -KILL "${process_of[parent]}"
  finish server
  eventually lacks_udp_port b
  kill "$child"
}

watcher_of() { within "$1" ss -Hlunp 'sport = :4791' | grep -oPm1 '"verbena-watcher",pid=\K\d+' | head -1; }

test_a_container_or_service_that_ends_is_disconnected() {
  two_hosts
  listen server a --network eth0 -- exchange --listen :: 7000 2
  run container 0 within b unshare --pid --fork --mount-proc \
    verbena run --network eth0 -- exchange --leave --connect 192.0.2.1 7000
  await server has_printed server '^disconnected'
  start service net b exchange --hold --connect 192.0.2.1 7000
  await service has_printed service checked
  kill -TERM "$(watcher_of b)" "${process_of[service]}"
  finish server
  eventually lacks_udp_port b
}

test_the_last_message_is_acknowledged_however_its_receiver_ends() {
  two_hosts
  local ending
  for ending in exit:0 _exit:0 kill:137; do
    listen server a --network eth0 -- abrupt_end 192.0.2.1 "${ending%:*}"
    run client 0 net b abrupt_end 192.0.2.1
    finish server "${ending#*:}"
  done
}

test_a_killed_watcher_is_replaced() {
  two_hosts
  listen server a --network eth0 -- exchange --listen :: 7000 2
  start first net b exchange --bytes 300000000 --connect 192.0.2.1 7000
  await first has_printed first established
  kill -KILL "$(watcher_of a)"
  finish first
  await server has_printed server 'watcher is back'
  run second 0 net b exchange --connect 192.0.2.1 7000
  finish server
}

test_a_program_set_up_by_env_starts_the_watcher_itself() {
  two_hosts
  listen server a --network eth0 -- exchange --listen :: 7000 1
  # shellcheck disable=SC2016
  run client 0 within b bash -c 'eval "$(verbena env --network eth0)"; exchange --connect 192.0.2.1 7000'
  finish server
}

drop_everything() {
  within "$1" nft 'add table ip lab; add chain ip lab in { type filter hook input priority 0; policy drop; }'
}

test_hosts_that_do_not_answer_are_reported() {
  two_hosts
  local began=$(($(microseconds)))
  run client 1 net b exchange --connect 192.0.2.1 7000
  show_time_since $began 'closed port to UNREACHABLE, with start-up'
  expect client UNREACHABLE
  (($(microseconds) - began < 20000000)) || die 'that took a time-out'

  drop_everything a
  began=$(microseconds)
  run client 1 on b --network eth0 --connect-timeout 700ms -- exchange --connect 192.0.2.1 7000
  show_time_since "$began" 'silent host with --connect-timeout 700ms'
  expect client 'UNREACHABLE, status -110'
  (($(microseconds) - began > 700000 && $(microseconds) - began < 20000000)) || die 'wrong wait'
}

test_keepalive_spares_an_idle_peer_and_reports_a_dead_one() {
  two_hosts
  listen server a --network eth0 --keepalive 2s -- exchange --listen :: 7000 1
  start client net b exchange --hold --connect 192.0.2.1 7000
  await client has_printed client checked
  sleep 4
  expect_no server '^disconnected'
  drop_everything b
  local began=$(($(microseconds)))
  finish server
  show_time_since $began 'dead host with --keepalive 2s'
  expect server '^disconnected'
}

test_bad_packets_change_nothing() {
  two_hosts
  within b ip address add 192.0.2.3/24 dev eth0
  run rogue 0 within a env PEER_NAMESPACE="/run/netns/$(namespace b)" \
    verbena run --network eth0 -- bad_packets --gtest_brief=1
  run counted 0 within a env PEER_NAMESPACE="/run/netns/$(namespace b)" \
    verbena run --network eth0 --trace -- bad_packets --gtest_filter='*Dropped'
  expect counted '1 so far.*wrong ICRC' '5 so far.*not valid' '2 so far.*no QP'
}

test_sixty_four_processes_connect_all_to_all() {
  time_limit=300
  add_switch
  local host process peers=()
  for host in {1..16}; do
    plug_in "h$host" "$host"
    for process in {1..4}; do peers+=(--connect "192.0.2.$host" "700$process"); done
  done
  for host in {1..16}; do
    eventually is_up "h$host" eth0
    for process in {1..4}; do
      start "p$host-$process" net "h$host" exchange --listen :: "700$process" 64 --after go \
        --bytes 40000 --largest 6000 "${peers[@]}"
    done
  done
  for process in "${!process_of[@]}"; do await "$process" has_printed "$process" listening; done
  local began=$(($(microseconds)))
  touch go
  for process in "${!process_of[@]}"; do finish "$process"; done
  show_time_since $began '4096 connections made, checked and closed'
  expect_equal "$(cat p*.log | grep -c checked)" 4096
}

run_tests "$@"
