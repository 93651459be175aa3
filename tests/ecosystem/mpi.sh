#!/bin/bash
# Open MPI over four hosts, each a network namespace, started by mpirun.
sources=$(realpath "${0%/*}")
# shellcheck source=tests/network/lab.sh
. "$sources/../network/lab.sh"

# In place of ssh: enters the namespace with that address, under a host name of its own.
write_remote_shell() {
  cat >remote-shell <<END
#!/bin/bash
host=h\${1##*.}
exec ip netns exec "$(namespace '')\$host" unshare --uts sh -c "hostname \$host; \${*:2}"
END
  chmod +x remote-shell
}

# all_to_all MPIRUN_OPTION...
all_to_all() {
  local n
  mpicc -O2 "$sources/all_to_all.c" -o all_to_all
  add_switch
  for n in 1 2 3 4; do plug_in "h$n" $n; done
  for n in 1 2 3 4; do eventually is_up "h$n" eth0; done
  write_remote_shell
  export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 TMPDIR=$PWD
  time_limit=200 run job 0 ./remote-shell 192.0.2.1 "${@@Q}" \
    --mca plm_rsh_agent "$PWD/remote-shell" --mca plm_rsh_no_tree_spawn 1 \
    --host 192.0.2.1:4,192.0.2.2:4,192.0.2.3:4,192.0.2.4:4 --bind-to none -n 16 \
    --mca btl self --mca mpi_yield_when_idle 1 verbena run --network eth0 -- "$PWD/all_to_all"
  expect job '^16 ranks, 0 wrong words$'
  # The data went by RoCE: sixteen ranks send one another 256 KiB, mostly in packets of 1 KiB.
  local datagrams
  datagrams=$(within h2 cat /proc/net/snmp | awk '$1 == "Udp:" && $2 ~ /^[0-9]/ { print $2 }')
  ((datagrams > 200)) || die "host 2 got only $datagrams datagrams"
}

test_over_ucx() {
  UCX_TLS=rc_v,ud_v,self all_to_all mpirun --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any
}

test_over_libfabric() {
  all_to_all mpirun --mca pml cm --mca mtl ofi --mca mtl_ofi_provider_include 'verbs;ofi_rxm'
}

run_tests "$@"
