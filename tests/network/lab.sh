# shellcheck shell=bash
# For tests with several hosts, each a network namespace. The script that sources this starts again
# in namespaces of its own, so nothing that it sends or starts gets out.
here=$(realpath "${BASH_SOURCE[0]%/*}")
if [[ ! ${LAB_FOLDER:-} ]]; then
  LAB_FOLDER=$(mktemp -d /tmp/verbena-lab.XXXXXXXX)
  trap 'rm -rf "$LAB_FOLDER"' EXIT
  VERBENA_BUILD=$(realpath "${VERBENA_BUILD:-$here/../../build}")
  export LAB_FOLDER VERBENA_BUILD VERBENA_NODE=lab VERBENA_DEVICE=soft
  export PATH=$VERBENA_BUILD/bin:$VERBENA_BUILD/tests/network-programs:$PATH:/usr/sbin:/sbin
  isolate=(--net --pid --fork --kill-child --mount-proc)
  ((EUID == 0)) || isolate+=(--map-root-user)
  setpriv --pdeathsig KILL unshare "${isolate[@]}" "$(realpath "$0")" "$@"
  exit
fi
# shellcheck source=tests/support/testing.sh
. "$here/../support/testing.sh"
mkdir -p /run/netns 2>/dev/null || mount -t tmpfs lab /run
mount -t tmpfs --mkdir lab /run/netns
cd "$LAB_FOLDER"

namespace() { echo "${PWD##*/}-$1"; }

# within HOST COMMAND...: runs a command there, to set things up.
within() { ip netns exec "$(namespace "$1")" "${@:2}"; }

# on HOST [OPTION...] -- PROGRAM...: for `start` and `run`. Runs it under verbena, with no privilege.
on() {
  exec ip netns exec "$(namespace "$1")" setpriv --bounding-set=-all --inh-caps=-all \
    verbena run "${@:2}"
}

# net HOST PROGRAM...: the same, on the host's network.
net() { on "$1" --network eth0 -- "${@:2}"; }

add_host() {
  ip netns add "$(namespace "$1")"
  within "$1" sysctl -qw net.ipv6.conf.default.accept_dad=0 net.ipv6.conf.default.addr_gen_mode=1
  within "$1" ip link set lo up
}

is_up() { [[ $(within "$1" ip -brief link show "$2") =~ \ (UP|UNKNOWN)\  ]]; }

# number HOST N: gives its eth0 the addresses 192.0.2.N, 2001:db8::N and fe80::N, and $LAB_MTU.
number() {
  within "$1" ip -batch - <<END
link set eth0 mtu ${LAB_MTU:-1500} up
address add 192.0.2.$2/24 dev eth0
address add 2001:db8::$2/64 dev eth0 nodad
address add fe80::$2/64 dev eth0 nodad
END
}

# cable HOST DEVICE HOST DEVICE
cable() {
  ip link add "$2" netns "$(namespace "$1")" type veth peer name "$4" netns "$(namespace "$3")"
}

# two_hosts: a (192.0.2.1) and b (192.0.2.2), on one cable.
two_hosts() {
  add_host a
  add_host b
  cable a eth0 b eth0
  number a 1
  number b 2
  eventually is_up a eth0
  eventually is_up b eth0
}

# two_hosts_with_faults LOSS REORDER DUPLICATE: the same, through "wire", a lossy_wire.
two_hosts_with_faults() {
  local host tap=tap$BASHPID
  start wire lossy_wire "${tap}a" "${tap}b" "$@"
  eventually ip link show "${tap}b" &>/dev/null
  for host in a b; do
    add_host $host
    ip link set "$tap$host" netns "$(namespace $host)"
    within $host ip link set "$tap$host" name eth0 txqueuelen 4096
  done
  number a 1
  number b 2
}

add_switch() {
  add_host switch
  within switch ip link add br0 up type bridge mcast_snooping 0
}

# plug_in HOST N: adds a host to the switch.
plug_in() {
  add_host "$1"
  cable "$1" eth0 switch "port$2"
  within switch ip link set "port$2" master br0 up
  number "$1" "$2"
}

# listen NAME HOST [OPTION...] -- PROGRAM...: starts it, and waits until it has called rdma_listen.
listen() {
  start "$1" on "$2" --trace "${@:3}"
  await "$1" has_printed "$1" '^verbena.*listening on'
}

has_tcp_listener() { [[ $(within "$1" ss -Hltn "sport = :$2") ]]; }
has_udp_port() { [[ $(within "$1" ss -Hlun 'sport = :4791') ]]; }
lacks_udp_port() { ! has_udp_port "$1"; }
has_lines() { (($(grep -acE -- "$2" "$1.log") >= $3)); }
microseconds() { echo "${EPOCHREALTIME/[.,]/}"; }

# Times are shown, and checked only against bounds that a busy machine also keeps.
show() { echo "        $*"; }
show_time_since() { show "$2: $((($(microseconds) - $1) / 1000)) ms"; }
