#!/bin/bash
# The page of `verbena report -o`, as Chromium parses it.
# shellcheck source=tests/support/testing.sh
source "${0%/*}/../support/testing.sh"
captures=${0%/*}/../captures

browse() {
  run page 0 chromium --headless --disable-gpu --disable-quic --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync \
    --user-data-dir="$PWD/profile" --dump-dom "file://$PWD/$1"
}

test_draws_every_connection() {
  mergecap -w all.pcapng "$captures"/*.pcap
  verbena report all.pcapng -o page.html >/dev/null
  browse page.html
  expect_equal "$(grep -c '<details id=.*<svg' page.log)" 13
  expect page '<h2>Failed: 4</h2>' '<h2>Delayed or troubled: 4</h2>' '<h2>Without trouble: 5</h2>' \
    '>NAK: receiver not ready</text>' '<rect .*<title>[^<]* connections?</title>'
  expect_no page '<script|src=|href=|url\('
}

test_shows_markup_as_text() {
  local name='<b id="x">&amp;.pcap'
  LC_ALL=C sed 's/not today/<i>no<hr>/' "$captures/reject-consumer.pcap" >"$name"
  verbena report "$name" -o page.html >/dev/null
  browse page.html
  expect page '<h1>&lt;b id="x"&gt;&amp;amp;.pcap</h1>' 'saying "&lt;i&gt;no&lt;hr&gt;"'
  expect_no page '<(b|i|hr)[ >]'
}

run_tests "$@"
