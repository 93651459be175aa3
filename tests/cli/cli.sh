#!/bin/bash
# The `verbena` command: run, env, help, the manual and bash completion.
# shellcheck disable=SC2016 source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"
libraries=$VERBENA_BUILD/lib/verbena
ours=$libraries/librdmacm.so.1:$libraries/libibverbs.so.1
list_devices=$VERBENA_BUILD/tests/list_devices

# refuses STATUS PATTERN WORD...: `verbena WORD...` fails with one line.
refuses() {
  run verbena "$1" verbena "${@:3}"
  expect verbena "^verbena: .*$2"
  expect_equal "$(wc -l <verbena.log)" 1
}

install_in() {
  mkdir -p "$1/bin" "$1/lib"
  cp "$VERBENA_BUILD/bin/verbena" "$1/bin"
  cp -RP "$libraries" "$1/lib"
}

test_run_passes_arguments_untouched() {
  local words=('' 'a b' '[x,y]' -- --help --node ++ '$HOME' $'\n' '"')
  expect_equal "$(verbena run -- printf '<%s>' "${words[@]}")" "$(printf '<%s>' "${words[@]}")"
  expect_equal "$(verbena run --node n printf '<%s>' --trace -- -h)" '<--trace><--><-h>'
}

test_run_passes_status_signals_and_input() {
  run program 42 verbena run -- sh -c 'exit 42'
  start program verbena run -- sh -c 'echo "I am $$"; exec sleep 60'
  await program has_printed program "I am ${process_of[program]}\$"
  kill -TERM "${process_of[program]}"
  finish program 143
  expect_equal "$(echo input | verbena run -- cat)" input
}

test_run_leaves_an_ordinary_program_alone() {
  local look='grep -E "^(Threads|Sig(Blk|Ign|Cgt))" /proc/self/status; ls /proc/self/fd'
  expect_equal "$(verbena run -- sh -c "$look" 2>&1)" "$(sh -c "$look" 2>&1)"
}

test_run_reaches_children_and_every_way_of_linking() {
  local way
  for way in rpath dlopen asan; do
    expect_equal "$(verbena run -- sh -c '"$0"; true' "${list_devices}_$way" 2>&1)" verbena0
  done
}

test_run_explains_a_program_that_cannot_start() {
  refuses 127 'no such program on the PATH' run -- no-such-program
  refuses 127 'no such file' run -- ./missing
  refuses 127 'no-such.x1b\[2J' run -- $'no-such\033[2J'
  printf '#!/bin/sh\r\n' >windows
  printf '#! /no/shell -e\n' >orphan
  refuses 126 'Permission denied' run -- ./windows
  PATH=$PWD:$PATH refuses 126 'Permission denied' run -- windows
  refuses 126 'Permission denied' run -- /
  chmod +x windows orphan
  refuses 127 'Unix line endings' run -- ./windows
  refuses 127 'its interpreter, /no/shell, is missing' run -- ./orphan
}

test_run_warns_where_preloading_cannot_work() {
  refuses 0 'is statically linked' run -- "${list_devices}_static"
  run mount 0 verbena run -- mount --version
  if [[ -u $(command -v mount) && ! -O $(command -v mount) ]]; then
    expect mount 'mount is setuid'
  else
    expect_no mount verbena
  fi
}

test_run_refuses_bad_options() {
  refuses 125 'PROGRAM is required' run
  refuses 125 'unknown option "--nod"' run --nod x -- true
  refuses 125 '"hard" is not one of: auto, soft, kernel' run --device hard -- true
  refuses 125 '--node "a b": .*letters' run --node 'a b' -- true
  refuses 125 '--node' run --node -- true
  VERBENA_DEVICE=hard refuses 125 'VERBENA_DEVICE is "hard"' run -- true
  refuses 2 'not one of the commands' rping
  refuses 2 'unexpected "extra"' env extra
}

test_run_keeps_the_users_loader_settings() {
  expect_equal "$(LD_PRELOAD='libm.so.6 libdl.so.2' LD_LIBRARY_PATH=/mine ASAN_OPTIONS=verbosity=0 \
    verbena run -- sh -c 'echo "$LD_PRELOAD $LD_LIBRARY_PATH $ASAN_OPTIONS"')" \
    "libm.so.6:libdl.so.2:$ours $libraries:/mine verify_asan_link_order=0:verbosity=0"
}

test_an_inner_run_inherits_or_replaces() {
  unset LD_PRELOAD LD_LIBRARY_PATH
  local show=(sh -c 'echo "$VERBENA_NODE $VERBENA_DEVICE $LD_PRELOAD $LD_LIBRARY_PATH"')
  expect_equal "$(verbena run --node outer -- verbena run -- "${show[@]}")" "outer soft $ours $libraries"
  expect_equal "$(verbena run --node outer -- verbena run --node inner --device kernel -- "${show[@]}")" \
    "inner kernel $libraries/kernel/librdmacm.so.1 $libraries/kernel"
  expect_equal "$(verbena run -- verbena run --device auto -- printenv VERBENA_DEVICE)" \
    "$(verbena run --device auto -- printenv VERBENA_DEVICE)"
}

test_the_kernel_device_uses_the_systems_libibverbs() {
  run maps 0 verbena run --device kernel -- cat /proc/self/maps
  expect maps '/verbena/librdmacm' '/libibverbs'
  expect_no maps '/verbena/libibverbs'
}

test_an_installation_works_from_any_path() {
  local prefix way
  for prefix in "it's here" 'a:b;c' '$LIB'; do
    install_in "$prefix"
    for way in rpath dlopen; do
      expect_equal "$("./$prefix/bin/verbena" run -- "${list_devices}_$way" 2>&1)" verbena0
    done
  done
  ln -s "it's here/bin/verbena" link
  expect_equal "$(./link run -- "${list_devices}_rpath")" verbena0
  rm -r "it's here/lib"
  run moved 125 ./link run -- true
  expect moved 'cannot find the libraries'
}

test_env_for_a_shell_matches_run() {
  local odd=$'log_path=it\'s "$(touch injected)" `x` \\\n'
  local bare=(env -i "PATH=$PATH" "ASAN_OPTIONS=$odd")
  run evaluated 0 "${bare[@]}" sh -c 'eval "$(verbena env --node n)"; env'
  run started 0 "${bare[@]}" verbena run --node n -- sh -c env
  expect_equal "$(grep -v '^_=' evaluated.log | sort)" "$(grep -v '^_=' started.log | sort)"
  [[ ! -e injected ]] || die 'the shell ran a value'
  ASAN_OPTIONS=$odd refuses 1 'line break' env --format plain
}

test_env_for_a_service_is_quoted_and_its_own() {
  install_in '100%"\x'
  LD_LIBRARY_PATH=/mine './100%"\x/bin/verbena' env --format systemd >unit
  grep -qxF "Environment=\"LD_LIBRARY_PATH=$PWD/100%%\\\"\\\\x/lib/verbena\"" unit || die "$(<unit)"
}

test_every_command_has_help_and_a_manual_page() {
  local command commands option
  mapfile -t commands < <(verbena --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]\+\) .*/\1/p')
  [[ " ${commands[*]} " == *' run env '*' doctor '* ]] || die "the commands are ${commands[*]}"
  for command in "${commands[@]}"; do
    run help 0 verbena "$command" --help
    expect help "^  verbena $command" '^Examples:'
    expect_no help $'\033'
    cp "$VERBENA_BUILD/share/man/man1/verbena-$command.1" page.log
    while read -r option; do
      expect page "^\\.B .*${option//-/\\\\-}"
    done < <(sed -n 's/^  \(-., \)\?\(--[a-z-]*\).*/\2/p' help.log)
  done
}

test_colour_is_for_terminals() {
  TERM=xterm NO_COLOR='' script -qec 'verbena --help' /dev/null >terminal.log
  expect terminal $'\033\\[1mUsage'
  TERM=xterm NO_COLOR=1 script -qec 'verbena --help' /dev/null >terminal.log
  expect_no terminal $'\033'
}

# offers WORD...: what bash completes the last word to.
offers() {
  bash -c 'source /usr/share/bash-completion/bash_completion; source <(verbena completion bash)
    COMP_WORDS=(verbena "$@") COMP_CWORD=$#; COMP_LINE=${COMP_WORDS[*]} COMP_POINT=${#COMP_LINE}
    _verbena 2>/dev/null; printf "%s\n" "${COMPREPLY[@]}" | sort -u' bash "$@"
}

test_bash_completes() {
  touch one.pcap
  expect_equal "$(offers rep)" report
  expect_equal "$(offers run --dev)" --device
  expect_equal "$(offers run --device k)" kernel
  expect_equal "$(offers run --node n -- ucmatos)" ucmatose
  expect_equal "$(offers run --node n ucmatos)" ucmatose
  expect_equal "$(offers run --trace ucmatos)" ucmatose
  expect_equal "$(offers doctor --js)" --json
  expect_equal "$(offers report one)" one.pcap
  expect_equal "$(offers completion z)" zsh
}

run_tests "$@"
