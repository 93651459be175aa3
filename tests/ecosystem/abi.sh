#!/bin/bash
# What programs find of libibverbs before they call it: its symbols, and the device's files.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"

library=$(dirname "$(command -v verbena)")/../lib/verbena/libibverbs.so.1
exported() { nm -D --defined-only "$1" | awk '$2 != "A" { print $3 }' | sort; }

test_every_public_symbol_has_the_systems_version() {
  local system
  system=$(ldconfig -p | awk '$1 == "libibverbs.so.1" && !seen++ { print $NF }')
  exported "$system" | grep -v PRIVATE >wanted
  (($(wc -l <wanted) > 100)) || die "cannot read $system"
  expect_equal "$(exported "$library" | comm -13 - wanted)" ''
}

test_no_symbol_of_our_own_is_exported() {
  expect_equal "$(exported "$library" | grep -E '^_Z|verbena' | xargs)" \
    'verbena_cm_backend@@VERBENA_PRIVATE verbena_share_call_gate@@VERBENA_PRIVATE'
}

test_providers_load_with_every_symbol_bound() {
  local providers
  providers=$(ldconfig -p | awk '$1 ~ /^lib(mlx[45]|efa|mana)\.so\.1$/ { print $NF }' | xargs)
  [[ $providers ]] || die 'no provider is installed'
  # shellcheck disable=SC2016 # for the inner shell
  run devices 0 verbena run -- sh -c 'LD_BIND_NOW=1 LD_PRELOAD="$LD_PRELOAD $0" ibv_devices' "$providers"
  expect devices verbena0
  expect_no devices 'ERROR|version'
}

test_child_processes_see_the_device_in_sysfs() {
  local device=/sys/class/infiniband/verbena0
  expect_equal "$(verbena run -- sh -c 'ls /sys/class/infiniband')" verbena0
  expect_equal "$(verbena run -- cat $device/ports/1/{state,gid_attrs/types/0})" $'4: ACTIVE\nRoCE v2'
  expect_equal "$(verbena run -- ls $device/device/net)" \
    "$(verbena run -- cat $device//ports/./1/gid_attrs/ndevs/0)"
  verbena run -- test -c /dev/infiniband/verbena0 -a -w /dev/infiniband/verbena0
  run missing 1 verbena run -- cat $device/ports/2/state
  expect missing 'No such file'
}

test_a_long_listing_of_sysfs_has_no_error() {
  run listing 0 verbena run -- ls -l /sys/class/infiniband/verbena0 /dev/infiniband
  expect listing '^d.* ports$' '^c.* rdma_cm$'
  expect_no listing 'No such file'
}

# shellcheck disable=SC2016 # for the inner shells
test_a_shell_that_looks_at_sysfs_keeps_its_descriptors() {
  expect_equal "$(verbena run -- bash -c '[[ -d /sys/class/infiniband/verbena0/ports/1 ]] && ls /proc/$$/task; :' | wc -l)" 1
  verbena run -- bash -c 'read -r state </sys/class/infiniband/verbena0/ports/1/state
    exec 3>state; /bin/echo "$state" >&3; :'
  expect_equal "$(<state)" '4: ACTIVE'
}

run_tests "$@"
