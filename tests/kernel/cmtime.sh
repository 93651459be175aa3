#!/bin/bash
# Times cmtime in the guest with the stock librdmacm and with ours, in turns, by the guest's virtual clock.
# usage: cmtime.sh rxe|siw BUILD_FOLDER [CONNECTIONS [RUNS]]
set -euo pipefail
self=$(realpath "$0")
driver=$1 build=$(realpath "$2") connections=${3:-200} runs=${4:-5}
if [[ ! -e /sys/class/infiniband/${driver}0 || -z ${SCRATCH:-} ]]; then
  options=(--virtual-time --timeout 1500)
  [[ $driver == rxe ]] || options+=(--siw)
  exec "${self%/*}/../lab/kernel-guest" "${options[@]}" -- "$self" "$driver" "$build" "$connections" "$runs"
fi

# measure PREFIX...: prints the milliseconds of all steps, with both ends under that prefix.
measure() {
  ((++port))
  "$@" cmtime -b 192.0.2.1 -p "$port" >/dev/null 2>&1 &
  until rdma resource show cm_id | grep -q 'state LISTEN'; do kill -0 $!; done
  "$@" cmtime -s 192.0.2.1 -p "$port" -c "$connections" |
    awk -F: '$2 + 0 > 0 { sum += $2 } END { printf "%-10.1f", sum }'
  kill $!
  wait $! || true
}
stock() { measure env; }
ours() { measure "$build/bin/verbena" run --device kernel --; }

port=7470
# The first runs read the programs from the host.
{ stock; ours; } >/dev/null
echo 'stock ms  verbena ms'
for ((run = 0; run < runs; ++run)); do
  stock
  ours
  echo
done
