#!/bin/bash
# One user's programs are out of another's reach, even under the same node name. Needs root.
((EUID == 0)) || exit 77
# shellcheck source=tests/network/lab.sh
. "${0%/*}/../network/lab.sh"

# A copy that both users can read, wherever the checkout is.
chmod 755 .
mkdir copy copy/lib
cp -r "$VERBENA_BUILD/bin" copy
cp -a "$VERBENA_BUILD/lib/verbena" copy/lib
chmod -R a+rX copy
PATH=$PWD/copy/bin:$PATH

as() { exec ip netns exec "$(namespace a)" setpriv --reuid="$1" --regid="$1" --clear-groups "${@:2}"; }
owner() { as 60001 "$@"; }
other() { as 60002 "$@"; }

start_owner() {
  two_hosts
  start server owner verbena run --trace "$@" -- rping -s -P -a 192.0.2.1
  await server has_printed server '^verbena.*listening on'
}

test_each_user_has_ports_of_its_own() {
  start_owner
  run client 255 other verbena run -- rping -c -a 192.0.2.1 -C 1
  expect client 'REJECTED, error 8'
  start rival other verbena run --trace -- rping -s -a 192.0.2.1
  await rival has_printed rival '^verbena.*listening on'
  run client 0 owner verbena run -- rping -c -a 192.0.2.1 -C 1
  expect_no rival 'request from'
}

# Prints what each socket does with a caller: the node's answers to its own user, or a hang-up.
call_each() {
  "$1" /usr/bin/python3 - "${@:2}" <<'END'
import socket, sys
for name in sys.argv[1:]:
    line = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    line.connect("\0" + name[1:])
    line.settimeout(30)
    print(name, "answers" if line.recv(1) else "hangs up")
END
}

test_every_socket_hangs_up_on_another_user() {
  start_owner --network eth0
  local sockets
  # The watcher has a member's socket too, at which it accepts nobody.
  mapfile -t sockets < <(within a ss -Hlxp | grep -vE '/[0-9a-f]+/[0-9a-f]+ .*verbena-watcher' |
    grep -o '@verbena/60001/[^ ]*')
  run calls 0 call_each other "${sockets[@]}"
  expect calls '/door hangs up' '/watcher hangs up' '/control/.* hangs up' '/[0-9a-f]+/[0-9a-f]+ hangs up'
  expect_no calls answers
  run calls 0 call_each owner "$(printf '%s\n' "${sockets[@]}" | grep /door$)"
  expect calls answers
}

test_memory_has_no_name_that_another_user_can_open() {
  start_owner
  local file process=/proc/${process_of[server]}
  for file in "$(find "$process/fd" -lname '/memfd:verbena-node*' | head -1)" "$process/maps"; do
    run own 0 owner head -c 1 "$file"
    run foreign 1 other head -c 1 "$file"
    expect foreign 'Permission denied'
  done
  expect_equal "$(grep ' rw-s ' "$process/maps" | grep -v /memfd:)" ''
}

test_the_udp_port_is_not_shared_with_another_user() {
  start_owner --network eth0
  run rival 125 other verbena run --network eth0 -- true
  expect rival 'UDP port 4791 on 192.0.2.1 is taken'
}

test_a_user_namespace_in_which_users_look_alike_is_refused() {
  add_host a
  run unmapped 1 within a unshare --map-user=65534 verbena run -- ibv_devinfo
  expect unmapped 'all outside users look like user 65534'
  run apart 0 within a unshare --map-user=65534 --net verbena run -- ibv_devinfo
}

run_tests "$@"
