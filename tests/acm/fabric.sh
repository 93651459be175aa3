# shellcheck shell=bash
# For tests of the path daemon on a simulated subnet. A test is one call,
#   test_NAME() { on_fabric BODY [IB-FABRIC OPTION...]; }
# and the script ends with `run_fabric_tests "$@"`.
tests=$(realpath "${BASH_SOURCE[0]%/*}/..")
# shellcheck source=tests/support/testing.sh
. "$tests/support/testing.sh"

on_fabric() { "$tests/lab/ib-fabric" "${@:2}" -- "$0" --in-fabric "$1"; }

# The tests mostly wait, so they run at the same time, each on a subnet of its own.
run_together() {
  local names=("$@") name failed=0
  (($#)) || mapfile -t names < <(compgen -A function test_ | sed 's/^test_//')
  for name in "${names[@]}"; do start "$name" run_tests "$name"; done
  for name in "${names[@]}"; do
    wait "${process_of[$name]}" || failed=1
    cat "$name.log"
  done
  return $failed
}

run_fabric_tests() {
  [[ ${1:-} == --in-fabric ]] || { run_together "$@"; return; }
  # Only what runs through `on` attaches to the simulator.
  unset LD_PRELOAD
  mkdir run
  export VERBENA_ACM_DIR=$PWD/run
  trap end_in_fabric EXIT
  "$2"
}

end_in_fabric() {
  local running
  mapfile -t running < <(jobs -pr)
  ((${#running[@]} == 0)) || { kill -KILL "${running[@]}" && wait; } 2>/dev/null || true
}

gid() { printf 'fe80::2:0:%x:1' "$1"; }
on() { "$IB_FABRIC" on "$@"; }

# These two take the place of the shell, so they are for `start` and `run`.
# as HOST PROGRAM...: with that host's port as its device.
as() { SIM_HOST=$1 exec verbena run --device ib --trace -- "${@:2}"; }
# stock_daemon FOLDER HOST FLAG...: Debian's ibacm, which knows only /run, sees FOLDER there. The
# script must be root in a user namespace.
stock_daemon() {
  # shellcheck disable=SC2016
  exec unshare --mount sh -c 'mount --bind "$0" /run && exec "$@"' \
    "$1" "$IB_FABRIC" on "$2" verbena run --device ib -- ibacm "${@:3}"
}

# write_files [OPTION LINE...]: host h2 is also 192.0.2.1, and the hosts file lists h7 and h8.
write_files() {
  printf '%s\n' 'log_file stderr' 'log_level 1' 'support_ips_in_addr_cfg 1' 'addr_preload acm_hosts' \
    'addr_data_file hosts' "$@" >options
  printf '%s ibsim0 1 default\n' h2 192.0.2.1 >addresses
  printf '%s %s\n' h7 "$(gid 7)" 192.0.2.7 "$(gid 7)" 198.51.100.8 "$(gid 8)" \
    2001:db8::7 "$(gid 7)" 2001:db8::8 "$(gid 8)" >hosts
}

# start_daemon [OPTION LINE...]: on h2.
start_daemon() {
  write_files "$@"
  start daemon "$IB_FABRIC" on h2 verbena acm -P -O options -A addresses
  await daemon has_printed daemon 'is ready'
  # Paths are keyed by service until the SA has said that it has no QoS policy.
  await daemon figure_is sa_in_flight 0
}

stop_daemon() {
  kill "${process_of[daemon]}"
  finish daemon
}

figure() { verbena acm stats | awk -v name="$1" '$1 == name { print $2 }'; }
figure_is() { [[ $(figure "$1") == "$2" ]]; }

# resolves PATTERN ARGUMENT...: what `verbena resolve` prints, as one line, matches.
resolves() { verbena resolve "${@:2}" >resolve.log 2>&1 || true; [[ $(tr '\n' ' ' <resolve.log) =~ $1 ]]; }
expect_resolves() { resolves "$@" || die "resolve ${*:2} did not print /$1/"; }

# within SECONDS COMMAND...
within() { time_limit=$1 eventually "${@:2}"; }
