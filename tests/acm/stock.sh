#!/bin/bash
# `verbena acm` beside Debian's ibacm, and with Debian's provider.
# shellcheck disable=SC2119,SC2317
# shellcheck source=tests/acm/fabric.sh
. "${0%/*}/fabric.sh"

# start_with_verbs NAME HOST ours|stock [OPTION LINE...]: its files are in the folder NAME, and it is
# called NAME and 192.0.2.HOST. The daemon on h2 tells its device which port to be.
start_with_verbs() {
  local name=$1
  mkdir "$name"
  printf '%s\n' 'log_file stderr' 'log_level 1' 'support_ips_in_addr_cfg 1' "${@:4}" >"$name/options"
  printf '%s ibsim0 1 default\n' "$name" "192.0.2.$2" >"$name/addresses"
  local flags=(-P -O "$name/options" -A "$name/addresses")
  if [[ $3 == ours ]]; then
    start "$name" "$IB_FABRIC" on "h$2" verbena run --device ib -- verbena acm --run-dir "$name" "${flags[@]}"
  else
    start "$name" stock_daemon "$name" "h$2" "${flags[@]}"
  fi
  await "$name" resolves ' -> 1 ' --run-dir "$name" "$(gid 1)"
}

acme_finds() { ib_acme -S "$PWD/$1/ibacm-unix.sock" "${@:3}" >acme.log 2>&1 && has_printed acme "dlid: $2\$"; }

multicast() {
  start_daemon
  start_with_verbs stock 3 stock
  start_with_verbs ours 4 ours
  start_with_verbs plugin 5 ours 'provider ibacmp default'
  start_with_verbs direct 6 ours 'route_prot acm'
  expect plugin 'provider ibacmp'

  # Each is asked for before it has asked, so that no answer was merely overheard.
  expect_resolves 'administrator +primary +LID 4 -> 3 ' --run-dir ours --source ours stock
  acme_finds stock 4 -f i -s 192.0.2.3 -d 192.0.2.4 || die 'the stock daemon did not find ours'
  acme_finds stock 6 -f n -s stock -d direct || die 'the stock daemon did not find ours by name'
  expect_resolves 'LID 4 -> 5 ' --run-dir ours plugin
  acme_finds plugin 6 -f i -s 192.0.2.5 -d 192.0.2.6 -v || die 'the stock provider did not find ours'
  expect acme 'SA verification: success'
  expect_resolves 'from the multicast +primary +LID 6 -> 3 .*MTU 2048  10 Gb/s' --run-dir direct stock
  expect_resolves 'nobody on the subnet answered' --run-dir ours nobody

  # Our client works with the stock daemon.
  expect_resolves 'from the daemon +primary +LID 3 -> 7 ' --run-dir stock "$(gid 7)"
  run stats 1 verbena acm stats --run-dir stock
  expect stats 'is a stock ibacm'

  # Both providers join again after a restart. The stock daemon gets no event here, and does not.
  "$IB_FABRIC" sm restart
  local host
  for host in 4 5 6; do within 30 is_member "$host"; done
  for host in ours plugin; do
    kill "${process_of[$host]}"
    finish "$host"
  done
  ! is_member 4 || die 'the daemon did not leave its group'
}
is_member() { on h8 saquery --smkey 1 MCMR --gid "$(gid "$1")" 2>&1 | grep -q 'ff15:4001:ffff:3:400::'; }
test_multicast() { on_fabric multicast; }

run_fabric_tests "$@"
