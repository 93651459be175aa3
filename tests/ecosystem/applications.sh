#!/bin/bash
# Programs that use RDMA for a job of their own, unmodified.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"
PATH=$PATH:/usr/sbin

# The guest never runs. Its memory begins as random bytes, and has to arrive.
test_qemu_live_migration() {
  local qemu=(qemu-system-x86_64 -M microvm -m 64 -S -nodefaults -display none -monitor stdio)
  local uri=rdma:$SANDBOX_ADDRESS:4444 to_target to_source
  head -c 16M /dev/urandom >original
  mkfifo source.in target.in
  exec {to_source}<>source.in {to_target}<>target.in
  serve target sh -c 'exec "$@" <target.in' - "${qemu[@]}" -incoming "$uri"
  start source verbena run -- sh -c 'exec "$@" <source.in' - "${qemu[@]}" \
    -device loader,file=original,addr=0x1000000,force-raw=on
  printf '%s\n' "migrate $uri" 'info migrate' >&$to_source
  await source has_printed source 'Migration status'
  expect source 'Migration status: completed'
  printf '%s\n' 'pmemsave 0x1000000 0x1000000 arrived' quit >&$to_target
  finish target
  cmp original arrived
  echo quit >&$to_source
  finish source
}

# Not in `./dev test`, since installing tgt starts a service. It needs tgt and libiscsi-bin.
test_iser_target_and_initiator() {
  export TGT_IPC_SOCKET=$PWD/control
  local target=iqn.2001-04.com.example:disk initiator=iqn.2001-04.com.example:host
  local admin=(tgtadm --lld iser --tid 1)
  head -c 16M /dev/urandom >disk
  serve server tgtd --foreground --iscsi "portal=$SANDBOX_ADDRESS:3261" --iser pool_sz_mb=128
  eventually "${admin[@]}" --mode target --op new --targetname $target
  "${admin[@]}" --mode logicalunit --op new --lun 1 --backing-store "$PWD/disk"
  # Over iSER, tgt admits only an initiator that is on both lists.
  "${admin[@]}" --mode target --op bind --initiator-address ALL
  "${admin[@]}" --mode target --op bind --initiator-name $initiator
  local disk=(-i "$initiator" "iser://$SANDBOX_ADDRESS/$target/1")
  run size 0 verbena run -- iscsi-readcapacity16 "${disk[@]}"
  expect size 'Total size:16777216'
  # The first reads blocks and has the target compare them. The second fills some with 0xa6.
  local test
  for test in Verify10 Write10; do
    run suite 0 verbena run -- iscsi-test-cu --dataloss --test SCSI.$test.Simple "${disk[@]}"
    expect suite '^ +tests +1 +1 +1 +0'
    expect_no suite SKIPPED
  done
  expect_equal "$(head -c 128K disk | tr -d '\246' | wc -c)" 0
}

# -V checks the data.
test_udapl() {
  export DAT_OVERRIDE=$PWD/dat.conf
  echo "cma u2.0 nonthreadsafe default libdaplofa.so.2 dapl.2.0 \"$SANDBOX_ADDRESS 0\" \"\"" >dat.conf
  serve server dapltest -T S -D cma
  run client 0 verbena run -- dapltest -T T -D cma -s "$SANDBOX_ADDRESS" -i 100 -t 2 -w 2 -V \
    client SR 256 server RW 4096 server SR 256 client SR 256 server RR 65536 2 server SR 256
  expect client '^Total RDMA Read +: +52.42 MB'
  expect_no client '[Ee]rror|mismatch'
  run quit 0 verbena run -- dapltest -T Q -D cma -s "$SANDBOX_ADDRESS"
  finish server
}

run_tests "$@"
