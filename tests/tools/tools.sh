#!/bin/bash
# The scripts in tools/.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"
tools=${0%/*}/../../tools

test_demo() {
  run demo 0 "$tools/demo"
  expect demo 'ping data: rdma-ping-0' 'ping data: rdma-ping-2' 'nothing listens'
}

# check STATUS FILE LINE: checks a small tree with that line added to that file.
check() {
  rm -rf src
  mkdir -p src/base src/wire src/engine "src/${2%/*}"
  printf '%s\n' 'base wrappers' 'wire pure' 'engine io' >src/layers
  printf '%s\n' '#include "wire/ids.h"' '#include <unistd.h>' >src/engine/engine.cpp
  echo "$3" >>"src/$2"
  run check "$1" "$tools/check-layers" src
}

test_check_layers_accepts_a_lower_layer() {
  check 0 wire/ids.h '#include "base/result.h"'
  expect_no check .
  expect_equal "$(echo src/*)" 'src/base src/engine src/layers src/wire'
}

test_check_layers_catches_a_higher_layer() {
  check 1 wire/ids.h '#include "engine/engine.h"'
  expect check '^wire/ids.h:1:.*wire may include only: base.wire$'
  check 1 wire/ids.h '#include "../engine/engine.h"'
}

test_check_layers_catches_io_in_a_pure_layer() {
  local line
  for line in '#include <unistd.h>' '#include "base/clock.h"' 'auto t = std::chrono::steady_clock::now();'; do
    check 1 wire/ids.cpp "$line"
    expect check 'wire does no I/O'
  done
}

test_check_layers_catches_an_unlisted_folder() {
  check 1 extra/extra.h ''
  expect check 'extra/.*not listed'
}

run_tests "$@"
