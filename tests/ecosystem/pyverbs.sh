#!/bin/bash
# rdma-core's own Python tests, from where Debian installs them, less the vendors' ones.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"

test_vendor_neutral() {
  cp -r /usr/share/doc/rdma-core/tests .
  find tests -name '*.gz' -exec gunzip {} +
  rm tests/test_mlx5* tests/test_efa*
  time_limit=240 run suite 0 verbena run -- /usr/bin/python3 tests/run_tests.py -v
  # A skip hides a gap, so the passes are counted.
  local passed
  passed=$(grep -cE '(^|\.\.\. )ok$' suite.log)
  echo "        $passed passed; $(tail -n 1 suite.log)"
  ((passed >= 120)) || die "only $passed passed"
}

run_tests "$@"
