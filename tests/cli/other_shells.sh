#!/bin/bash
# Completion and `verbena env` in fish and zsh.
# shellcheck disable=SC2016 source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"

fish_offers() { fish -c 'verbena completion fish | source; complete -C $argv[1]' "verbena $1" | cut -f1; }

test_fish_completes() {
  touch one.pcap
  expect_equal "$(fish_offers rep)" report
  expect_equal "$(fish_offers 'run --dev')" --device
  expect_equal "$(fish_offers 'run --device k')" kernel
  expect_equal "$(fish_offers 'run --node n -- ucmatos')" ucmatose
  expect_equal "$(fish_offers 'report one')" one.pcap
}

test_fish_takes_the_environment() {
  local odd=$'log_path=it\'s "(x)" $x \\'
  expect_equal "$(ASAN_OPTIONS=$odd fish -c 'verbena env --format fish | source; printenv ASAN_OPTIONS')" \
    "verify_asan_link_order=0:$odd"
}

# zsh completes only in its line editor, so this types at one, and has it save the line.
zsh_completes() {
  cat >.zshrc <<'END'
fpath=($VERBENA_BUILD/share/zsh/vendor-completions $fpath)
autoload compinit && compinit -u -D
save() { print -r -- $BUFFER >line; exit }
zle -N save && bindkey '^G' save
PS1=ready
END
  rm -f line
  ZDOTDIR=$PWD TERM=xterm timeout 60 zsh -fc 'zmodload zsh/zpty; zpty shell zsh -di
    zpty -r shell seen "*ready*"; zpty -wn shell "$1"; zpty -r shell >/dev/null' zsh "verbena $1"$'\t\a'
  expect_equal "$(<line)" "verbena $2"
}

test_zsh_completes() {
  touch one.pcap
  zsh_completes rep 'report '
  zsh_completes 'run --device k' 'run --device kernel '
  zsh_completes 'run --node n -- ucmatos' 'run --node n -- ucmatose '
  zsh_completes 'report one' 'report one.pcap '
}

run_tests "$@"
