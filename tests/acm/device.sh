#!/bin/bash
# Programs under `verbena run --device ib`, as hosts of a subnet that OpenSM manages.
# shellcheck disable=SC2119,SC2317
# shellcheck source=tests/acm/fabric.sh
. "${0%/*}/fabric.sh"
migration=$VERBENA_BUILD/tests/migration

# listen_as HOST PROGRAM...: as "server".
listen_as() {
  start server as "$1" "${@:2}"
  await server has_printed server '^verbena.*listening on'
}

# connect_as HOST PROGRAM...: as "client". It and the server must both end well.
connect_as() {
  run client 0 as "$1" "${@:2}"
  finish server
}

# pingpong PROGRAM SERVER_HOST CLIENT_HOST CLIENT_STATUS [ARGUMENT...]
pingpong() {
  local port
  port=$(free_tcp_port)
  start server as "$2" "$1" -p "$port" "${@:5}"
  await server listens_on_tcp "$port"
  run client "$4" as "$3" "$1" -p "$port" "${@:5}" 127.0.0.1
  (($4 != 0)) || finish server
}

identity() {
  run early 255 as h7 ibv_devinfo
  expect early 'start .verbena acm. on the simulated subnet'
  start_daemon
  run info 0 as h7 ibv_devinfo -v
  expect info 'hca_id:\s+ibsim0$' 'node_guid:\s+0002:0000:0007:0000$' 'PORT_ACTIVE' 'sm_lid:\s+1$' \
    'port_lid:\s+7$' 'link_layer:\s+InfiniBand$' 'GID\[  0\]:\s+fe80:0000:0000:0000:0002:0000:0007:0001$' AUTO_PATH_MIG
  run unknown 255 as h99 ibv_devinfo
  expect unknown "no host 'h99'"
}

connections() {
  listen_as h7 ucmatose -f gid -P ib -b "$(gid 7)"
  connect_as h3 ucmatose -f gid -P ib -s "$(gid 7)"
  expect client 'LID 3 to 7, SL 0, from the subnet administrator' 'return status 0'
  local queries
  queries=$(figure sa_path_queries)
  listen_as h7 ucmatose -f gid -P ib -b "$(gid 7)"
  connect_as h3 ucmatose -f gid -P ib -s "$(gid 7)"
  expect client 'LID 3 to 7, SL 0, from the shared table'
  expect_equal "$(figure sa_path_queries)" "$queries"

  # Each host has its own ports.
  start other as h3 rping -s
  await other has_printed other 'listening on'
  listen_as h7 rping -s -C 3
  connect_as h8 rping -c -a 192.0.2.7 -C 3 -v -V
  expect client 'rdma-ping-2:'
  expect server 'request from 198.51.100.8:[0-9]+ to 192.0.2.7:7174 on ibsim0'
  expect_no other request
  run closed 255 as h8 rping -c -a 192.0.2.7
  expect closed 'nothing listens on 192.0.2.7:7174'
  run unlisted 255 as h8 rping -c -a 192.0.2.99
  expect unlisted 'does not list 192.0.2.99'

  listen_as h7 rping -s -a :: -C 1
  connect_as h8 rping -c -a 2001:db8::7 -C 1 -V
  expect server 'request from .2001:db8::8.:[0-9]+ to .2001:db8::7.:7174'
  listen_as h7 ib_read_bw -R -F -n 20
  connect_as h8 ib_read_bw -R -F -n 20 192.0.2.7
  expect client 'Link type +: IB' '^ 65536 +20 '

  listen_as h7 udaddy
  connect_as h8 udaddy -s 192.0.2.7
  listen_as h7 rdma_server
  connect_as h8 rdma_client -s 192.0.2.7
  pingpong ibv_rc_pingpong h7 h8 0 -n 10
  expect client 'local address:  LID 0x0008' 'remote address: LID 0x0007'
  pingpong ibv_ud_pingpong h7 h8 0 -n 10
}

has_members() { [[ $(on h3 saquery --smkey 1 MCMR --mgid "$1" | grep -c PortGid) == "$2" ]]; }

multicast() {
  local group=ff12:4001:ffff::f01:203
  start server as h7 mckey -m 239.1.2.3 -b 192.0.2.7 -C 5
  await server has_printed server 'joined 239.1.2.3'
  has_members "$group" 1 || die 'the SA does not list the member'
  connect_as h8 mckey -m 239.1.2.3 -b 198.51.100.8 -C 5 -s
  expect server "joined dgid: $group mlid 0xc00" 'test complete'
  eventually has_members "$group" 0

  start killed as h7 mckey -m 239.1.2.3 -b 192.0.2.7
  await killed has_printed killed 'joined 239.1.2.3'
  kill -KILL "${process_of[killed]}"
  eventually has_members "$group" 0

  # The SA names a group that is joined by the wildcard.
  start server as h7 mckey -M :: -b 192.0.2.7 -C 5
  await server has_printed server 'joined ::'
  group=$(on h3 saquery MCMR | grep -o 'ff1.:a01b:.*')
  connect_as h8 mckey -M "$group" -b 198.51.100.8 -C 5 -s
  expect server "joined dgid: $group " 'test complete'
  eventually has_members "$group" 0
}

programs() {
  identity
  connections
  multicast
}
test_programs() { on_fabric programs; }

# h3 has the LIDs 12 to 15, and h7 has 28 to 31.
alternate_paths() {
  start_daemon
  listen_as h7 "$migration"
  connect_as h3 "$migration" "$(gid 7)" ffff ping migrate ping 14:30 ping break ping 99:31 15:99 15:31 ping migrate ping
  diff - <(grep -v ^verbena client.log) <<'END' || die 'the connection took other paths'
ours +0 to 28, armed, 0 moves; theirs +0 to 12, armed, 0 moves
ours +1 to 29, migrated, 1 moves; theirs +1 to 13, migrated, 1 moves
load: RDMA_CM_EVENT_ROUTE_RESOLVED 0
ours +1 to 29, armed, 1 moves; theirs +1 to 13, armed, 1 moves
ours +2 to 30, migrated, 2 moves; theirs +2 to 14, migrated, 2 moves
load: Invalid argument
load: RDMA_CM_EVENT_ROUTE_ERROR -111
load: RDMA_CM_EVENT_ROUTE_RESOLVED 0
ours +2 to 30, armed, 2 moves; theirs +2 to 14, armed, 2 moves
ours +3 to 31, migrated, 3 moves; theirs +3 to 15, migrated, 3 moves
END
}
test_alternate_paths() { on_fabric alternate_paths --lmc 2; }

partitions() {
  start_daemon
  listen_as h7 "$migration"
  run limited 1 as h8 "$migration" "$(gid 7)" ffff
  expect limited 'no path to'
  run outsider 1 as h8 "$migration" "$(gid 7)" 8001
  expect outsider 'no member of partition 0x8001'
  connect_as h3 "$migration" "$(gid 7)" 8001 ping
  expect server 'P_Key 0x8001'

  # Without the SA's help, two limited members still cannot talk.
  pingpong ibv_rc_pingpong h7 h2 0 -n 10
  pingpong ibv_rc_pingpong h7 h8 1 -n 10
  expect client 'retry counter exceeded'
  expect server 'its P_Key 0x7fff does not match'
  kill "${process_of[server]}"

  # No report tells of this, so only the failed connection takes the path out of the cache.
  sed -i 's/, 0x0002000000070001=full//' "$IB_FABRIC_DIR/partitions.conf"
  "$IB_FABRIC" sm sweep
  listen_as h7 "$migration"
  VERBENA_CONNECT_TIMEOUT=100ms run stale 1 as h3 "$migration" "$(gid 7)" 8001
  expect stale 'from the shared table' 'will be lost: that port takes no packet' 'unreachable'
  run again 1 as h3 "$migration" "$(gid 7)" 8001
  expect again 'no path to'
}
test_partitions() {
  printf '%s\n' 'Default=0x7fff : ALL=limited, SELF=full, 0x0002000000020001=full;' \
    'Pair=0x1 : 0x0002000000030001=full, 0x0002000000070001=full;' >partitions
  on_fabric partitions --partitions partitions
}

run_fabric_tests "$@"
