#!/bin/bash
# `verbena acm` and its clients against OpenSM.
# shellcheck disable=SC2317
# shellcheck source=tests/acm/fabric.sh
. "${0%/*}/fabric.sh"

acme() { run acme 0 ib_acme -S "$VERBENA_ACM_DIR/ibacm-unix.sock" "$@"; }

stock_client() {
  start_daemon
  acme -f g -d "$(gid 7)" -v
  expect acme 'dlid: 7$' 'slid: 2$' 'SA verification: success'
  acme -f l -d 9
  expect acme "dgid: $(gid 9)"
  acme -f n -s H2 -d h7
  expect acme 'dlid: 7$'
  acme -f i -d 192.0.2.7
  expect acme 'Source: 192.0.2.1$' 'dlid: 7$'
  acme -f i -d 192.0.2.1
  expect acme 'dlid: 2$' 'packet lifetime: 0$'
  acme -e
  expect acme ',0x0002000000020000,1,0xffff,1,verbena,h2,192.0.2.1$'
  acme -P
  expect acme 'sock,0,6,0,0,0,3,3$'
  acme -P1
  expect acme 'sock,0,5,0,0,0,3,3$'
  stop_daemon
  expect_equal "$(ls run)" ibacm.pid
  expect_equal "$(on h3 saquery IIR | grep -c trap_num)" 0
}
test_stock_client() { on_fabric stock_client; }

commands() {
  expect_resolves 'no path daemon listens' h7
  start_daemon
  expect_resolves "^h7: $(gid 2) -> $(gid 7), from the subnet administrator +primary +LID 2 -> 7  P_Key 0xffff  SL 0  MTU 2048  10 Gb/s" h7
  expect_resolves 'from the shared table' "$(gid 7)"
  expect_resolves "from the daemon's cache.*from the shared table" 192.0.2.7 192.0.2.7
  expect_resolves "from the daemon's cache" 7
  expect_resolves 'LID 2 -> 8' 198.51.100.8
  expect_resolves 'from the loopback' h2
  expect_resolves 'LID 5 -> 7' --source "$(gid 5)" "$(gid 7)"
  expect_resolves '"origin": "shared table".*"dlid": 7,.*"error": "the subnet has no' --format json "$(gid 7)" "$(gid 99)"
  expect_resolves 'no such destination' --as service nothing
  run absent 1 verbena resolve h7 "$(gid 99)"
  expect absent 'LID 2 -> 7' 'no such destination'
  run json 0 verbena acm stats --format json
  expect json '"device": "ibsim0",' '"subscribed": 1,'
  run metrics 0 verbena acm stats --format prometheus
  expect metrics '^# TYPE verbena_acm_hits_total counter$' '^verbena_acm_active\{device="ibsim0",port="1"\} 1$'
  run second 1 "$IB_FABRIC" on h3 verbena acm -P -O options
  expect second 'another verbena acm or ibacm holds'
  expect_resolves 'from the shared table' "$(gid 7)"
}
test_commands() { on_fabric commands; }

service() {
  start_daemon
  run register 0 "$IB_FABRIC" on h7 "$VERBENA_BUILD/tests/register_service" storage 0x1234
  run register 0 "$IB_FABRIC" on h8 "$VERBENA_BUILD/tests/register_service" other 0x1235
  expect_resolves "^storage: $(gid 2) -> $(gid 7), .*LID 2 -> 7 " --as service storage
  expect_resolves 'LID 2 -> 8 ' --as service other
  expect_resolves 'no such destination' --as service stor
}
test_service() { on_fabric service; }

protocol() {
  start_daemon
  time_limit=200 run live 0 "$VERBENA_BUILD/tests/acm_live_test" --gtest_brief=1
  stop_daemon
}
test_protocol() { on_fabric protocol; }

has_gone() { [[ ! -e $1 ]]; }

background_and_tcp() {
  write_files 'server_mode loop' 'log_file daemon.log' 'tiemout 1'
  run starter 0 "$IB_FABRIC" on h2 verbena acm -D -O options -A addresses
  expect starter "options:8: 'tiemout' is not an option"
  expect daemon 'options:8:'
  expect_equal "$(<run/ibacm.port)" 6125
  expect_resolves 'LID 2 -> 7' h7
  run acme 0 ib_acme -S 127.0.0.1 -f g -d "$(gid 8)"
  kill "$(<run/ibacm.pid)"
  eventually has_gone run/ibacm-tcp.port

  start_daemon 'acme_plus_kernel_only yes'
  expect_equal "$(echo run/*)" 'run/ibacm-unix.sock run/ibacm.pid'
  expect_resolves 'LID 2 -> 7' h7
}
test_background_and_tcp() { on_fabric background_and_tcp; }

test_refusals() {
  ib_acme -O -D . >/dev/null
  run stock 0 verbena acm --check -O ibacm_opts.cfg
  echo 'retries many' >>ibacm_opts.cfg
  run bad 1 verbena acm --check -O ibacm_opts.cfg
  expect bad "ibacm_opts.cfg:$(wc -l <ibacm_opts.cfg): retries: 'many'"
  run missing 1 verbena acm -P -A nothing
  expect missing 'nothing: No such file'
  printf '%s\n' 'log_file stderr' 'lock_file nowhere/ibacm.pid' >options
  run lock 1 verbena acm -P -O options --run-dir .
  expect lock 'options:2: lock_file: nowhere/ibacm.pid: No such file.* remove this line'
}

lmc_and_partitions() {
  start_daemon
  expect_resolves 'primary +LID 8 -> 28 .*alternate +LID 9 -> 29 ' h7
  expect_resolves 'shared table.*alternate +LID 9 -> 29 ' "$(gid 7)"
  expect_resolves 'P_Key 0x8001' --pkey 0x8001 h7
  expect_resolves 'no such destination' --pkey 0x8001 "$(gid 8)"
  expect_resolves 'no active port .* partition' --pkey 0x8002 "$(gid 7)"
  expect_resolves 'from the shared table' --service-id 5 "$(gid 7)"

  echo 'Second=0x2 : ALL=full;' >>"$IB_FABRIC_DIR/partitions.conf"
  "$IB_FABRIC" sm sweep
  within 30 resolves 'P_Key 0x8002' --pkey 0x8002 "$(gid 7)"
}
test_lmc_and_partitions() {
  printf '%s\n' 'Default=0x7fff : ALL=full;' 'Pair=0x1 : 0x0002000000020001=full, 0x0002000000070001=full;' >partitions
  on_fabric lmc_and_partitions --lmc 2 --partitions partitions
}

qos() {
  start_daemon
  expect_resolves 'SL 0' "$(gid 7)"
  expect_resolves 'administrator.*SL 3' --service-id 0x1061c06 "$(gid 7)"
  expect_resolves 'shared table.*SL 3' --service-id 0x1061c06 "$(gid 7)"
  expect_resolves 'shared table.*SL 0' "$(gid 7)"
}
test_qos() {
  printf '%s\n' qos-ulps 'default : 0' 'any, service-id 0x1061c06 : 3' end-qos-ulps >policy
  printf '%s\n' 'qos TRUE' "qos_policy_file $PWD/policy" >sm.conf
  IB_FABRIC_SM_CONF=sm.conf on_fabric qos
}

preloads() {
  start_daemon 'route_preload sa'
  await daemon has_printed daemon 'prefetched'
  local queries host gids=()
  queries=$(figure sa_path_queries)
  for ((host = 1; host <= 200; ++host)); do gids+=("$(gid "$host")"); done
  run all 0 verbena resolve "${gids[@]}"
  expect_equal "$(grep -c 'from the shared table' all.log)" 200
  expect_equal "$(figure sa_path_queries)" "$queries"
  stop_daemon

  printf '%s\n' 'Channel Adapter 0x0002000000020001, base LID 2, LMC 0, port 1' '0x0007 : 5 : 3 : 2' \
    'Channel Adapter 0x0002000000070001, base LID 7, LMC 0, port 1' >routes
  "$IB_FABRIC" sm pause
  write_files 'route_preload opensm_full_v1' 'route_data_file routes'
  start daemon "$IB_FABRIC" on h2 verbena acm -P -O options -A addresses
  await daemon has_printed daemon 'is ready'
  expect_resolves 'from the route file.*LID 2 -> 7 .*SL 5  MTU 1024  2.5 Gb/s' h7
}
test_preloads() { on_fabric preloads --hosts 200; }

plugin() {
  start_daemon "provider_lib_path $VERBENA_BUILD/tests/acm-plugins" 'provider example 0xfe80000000000000' 'sa_depth 1'
  expect daemon 'example opens ibsim0'
  expect_resolves 'from the daemon +primary +LID 2 -> 7 .*LID 2 -> 8 ' "$(gid 7)" "$(gid 8)"
  expect_resolves 'no such destination' "$(gid 99)"
  expect_equal "$(figure sa_path_queries)" 3
  acme -e
  expect acme ',example,h2,'
  stop_daemon
  expect daemon 'example closes its device'
}
test_plugin() { on_fabric plugin; }

unusable_providers() {
  write_files "provider_lib_path $VERBENA_BUILD/tests/acm-plugins" 'provider nosuch default' 'provider example default'
  run check 0 verbena acm --check -O options -A addresses
  local subnet
  for subnet in default 0xfe80000000000001; do
    write_files "provider nosuch $subnet"
    run check 1 verbena acm --check -O options -A addresses
    expect check "options:6: no plug-in in .* is the provider 'nosuch'"
    run starter 1 "$IB_FABRIC" on h2 verbena acm -D -O options -A addresses
    expect starter "options:6: no plug-in in .* is the provider 'nosuch'"
  done
  write_files 'provider ibacmp default' 'log_file daemon.log'
  run starter 1 "$IB_FABRIC" on h2 verbena acm -D -O options -A addresses
  expect starter 'the provider ibacmp needs a verbs device'
}
test_unusable_providers() { on_fabric unusable_providers; }

# in_background STATUS: starts the daemon with -D. Its log is daemon.log.
in_background() {
  echo 'log_file daemon.log' >>options
  run starter "$1" "$IB_FABRIC" on h2 verbena acm -D -O options -A addresses
}
stop_background() {
  kill "$(<run/ibacm.pid)"
  eventually has_gone run/ibacm-unix.sock
}

addresses_that_match_nothing() {
  write_files
  printf '%s\n' 'a ibsim9 1 default' 'b ibsim0 2 default' 'c ibsim0 1 0x8055' 'd IBSIM0 1 7fff' >>addresses
  local ports=("addresses:3: ibsim9 port 1 is not one of this host's InfiniBand ports: ibsim0 port 1$"
    'addresses:4: ibsim0 port 2 is not one') name
  run check 1 "$IB_FABRIC" on h2 verbena acm --check -O options -A addresses
  expect check "${ports[@]}"
  in_background 0
  stop_background
  for name in starter daemon; do
    expect $name "${ports[@]}" 'addresses:5: ibsim0 port 1 is not in partition 0x8055, so c is not served'
    expect_no $name 'addresses:[126]:'
  done
}
test_addresses_that_match_nothing() { on_fabric addresses_that_match_nothing; }

bad_route_file() {
  write_files 'route_preload opensm_full_v1' 'route_data_file routes'
  printf '%s\n' 'Channel Adapter 0x0002000000020001, base LID 2, LMC 0, port 1' '0x0002 : 0 : 4 : 3' >routes
  run check 0 verbena acm --check -O options -A addresses
  echo '0x0002 : 0 : 9 : 3' >>routes
  run check 1 verbena acm --check -O options -A addresses
  in_background 0
  stop_background
  local name
  for name in check starter daemon; do expect $name "routes:3: '9' is not an MTU code"; done
}
test_bad_route_file() { on_fabric bad_route_file; }

missing_preloads() {
  write_files 'route_preload opensm_full_v1' 'route_data_file routes'
  rm hosts
  run check 1 verbena acm --check -O options -A addresses
  in_background 0
  resolves 'LID 2 -> 7' "$(gid 7)" || true
  stop_background
  expect resolve 'LID 2 -> 7'
  local name
  for name in check starter; do expect $name 'hosts: No such file' 'routes: No such file'; done
}
test_missing_preloads() { on_fabric missing_preloads; }

restart_at_once() {
  start_daemon
  # With the SA silent, the old daemon holds the lock for as long as it ever does.
  "$IB_FABRIC" sm pause
  kill "${process_of[daemon]}"
  start next "$IB_FABRIC" on h3 verbena acm -P -O options
  await next has_printed next 'is ready'
  finish daemon
}
test_restart_at_once() { on_fabric restart_at_once; }

run_fabric_tests "$@"
