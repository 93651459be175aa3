#!/bin/bash
# Installs and packages the existing build. Each form must then work from a path with a space in it,
# where neither the checkout nor the build folder can be seen.
# shellcheck disable=SC2317
set -euo pipefail
here=$(realpath "${0%/*}")

if [[ ! ${FORMS:-} ]]; then
  VERBENA_BUILD=$(realpath "${VERBENA_BUILD:-$here/../../build}")
  FORMS=$(mktemp -d /tmp/verbena-forms.XXXXXXXX)
  trap 'rm -rf "$FORMS"' EXIT
  export VERBENA_BUILD FORMS
  cp -R "$here/user-project" "$FORMS"
  cp "$here/../cli/list_devices.c" "$FORMS/user-project"
  chmod -R a+rX "$FORMS"
  umask 022
  cmake --install "$VERBENA_BUILD" --prefix "$FORMS/cmake prefix" >/dev/null
  cpack --config "$VERBENA_BUILD/CPackConfig.cmake" -B "$FORMS" >/dev/null
  "$here/../support/sandbox" --need-network unshare --map-root-user --mount "$here/install.sh" "$@"
  exit
fi

# shellcheck source=tests/support/testing.sh
. "$here/../support/testing.sh"
checkout=$(realpath "$here/../..")
mount -t tmpfs -o ro hidden "$VERBENA_BUILD"
mount -t tmpfs -o ro hidden "$checkout"
deb=$(echo "$FORMS"/verbena_*.deb)

# works PREFIX
works() {
  local file
  for file in share/man/man1/verbena{,-run,-acm}.1 share/bash-completion/completions/verbena \
    share/zsh/vendor-completions/_verbena share/fish/vendor_completions.d/verbena.fish \
    lib/systemd/system/verbena-acm.{service,socket} share/doc/verbena/{LICENSE,docs/running.md}; do
    [[ -s $1/$file || -s $1/$file.gz ]] || die "$file is missing"
  done
  expect_equal "$(cd "$1/lib" && echo *)" 'cmake systemd verbena'
  expect_equal "$(find "$1" ! -type l \( ! -perm -444 -o -perm /022 -o -perm -100 ! -perm -111 \))" ''
  expect_equal "$(find "$1" -xtype l -o -lname '/*')" ''
  find "$1/bin" "$1/lib/verbena" -type f -exec readelf -d {} + >linking.log
  expect_no linking 'R(UN)?PATH|libstdc\+\+'

  PATH=$1/bin:$PATH
  serve server rping -s -C 3
  client rping -c -a "$SANDBOX_ADDRESS" -C 3 -V -v
  expect client 'rdma-ping-2:'
  # These start the other installed programs.
  run doctor 0 verbena doctor
  run watcher 0 verbena run --network eth0 -- ss -Hlun 'sport = :4791'
  expect watcher "$SANDBOX_ADDRESS"
  echo 'retries many' >options
  run daemon 1 verbena acm --check -O options
  expect daemon 'options:1: retries'
}

test_cmake_install() { works "$FORMS/cmake prefix"; }

test_tarball() {
  tar -xpf "$FORMS"/verbena-*.tar.gz --no-same-owner
  mv verbena-* 'moved here'
  works "$PWD/moved here"
}

test_deb() {
  dpkg-deb -x "$deb" 'a root'
  expect_equal "$(ls 'a root')" usr
  works "$PWD/a root/usr"
}

test_deb_names_its_needs_and_changes_nothing_else() {
  dpkg-deb --field "$deb" >control.log
  expect control '^Package: verbena$' '^Depends:.* libibumad3' '^Depends:.* libibverbs1' '^Depends:.* libpcap'
  expect_no control '^(Provides|Replaces|Conflicts|Breaks):'
  dpkg-checkbuilddeps -I -d "$(dpkg-deb --field "$deb" Depends)" <(printf 'Source: none\n')
  dpkg-deb --contents "$deb" >files.log
  expect_no files '\.wants/|ld\.so\.conf'
  expect_equal "$(awk '{ print $2 }' files.log | sort -u)" root/root
}

test_deb_leaves_the_daemon_to_the_administrator() {
  dpkg-deb --control "$deb" .
  mount -t tmpfs private /run
  mkdir -p /run/systemd/system
  ln -s /bin/echo systemctl
  expect_equal "$(PATH=$PWD ./postinst configure)" $'daemon-reload\ntry-restart verbena-acm.service'
  expect_equal "$(PATH=$PWD ./prerm upgrade)" ''
  expect_equal "$(PATH=$PWD ./prerm remove)" 'disable --now verbena-acm.socket verbena-acm.service'
}

# prints TEST: the output of that test of the user's project.
prints() { ctest --test-dir project -V -R "^$1\$" | sed -n 's/^[0-9]*: //p' | tail -n 1; }

test_cmake_package() {
  run configure 0 cmake -S "$FORMS/user-project" -B project -G Ninja "-DCMAKE_PREFIX_PATH=$FORMS/cmake prefix"
  run build 0 cmake --build project
  run ctest 0 ctest --test-dir project --output-on-failure
  # shellcheck disable=SC2016
  expect_equal "$(prints 'odd words')" '<><a;b><c d><${e}"><]]><NODE>'
  expect_equal "$(prints shared_a)" "$(prints shared_b)"
  expect_equal "$(for name in own_a own_b shared_a; do prints $name; done | sort -u | grep -c ^ctest-)" 3
}

run_tests "$@"
