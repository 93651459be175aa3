# usage: awk -v manual=PAGE -f deviate.awk DEVIATIONS RECORDING
#
# Prints RECORDING with DEVIATIONS applied. An entry of DEVIATIONS is:
#
#   # The reason.
#   == scenario [scenario...]
#   -a line of the recording
#   +what verbena prints instead
#    a line of both, to show the place
#
# Its old lines must occur together in each scenario that it names, and PAGE must name each scenario.

function fault(message) {
  print ARGV[1] ": " message >"/dev/stderr"
  failed = 1
}

function flush(    entry, at) {
  for (entry = 1; entry <= entries; entry++) {
    if (!((entry, scenario) in pending)) continue
    at = index(body, "\n" old[entry])
    if (!at) continue
    body = substr(body, 1, at) new[entry] substr(body, at + 1 + length(old[entry]))
    delete pending[entry, scenario]
  }
  printf "%s", body
}

BEGIN {
  while ((getline line <manual) > 0) page = page line "\n"
}

FILENAME == ARGV[1] {
  if (/^#/) {
    explained = 1
  } else if (/^$/) {
    explained = 0
  } else if (/^== /) {
    if (previous !~ /^== /) entries++
    for (i = 2; i <= NF; i++) {
      pending[entries, $i] = 1
      if (!explained) fault($i " has no reason")
      if (!index(page, "`" $i "`")) fault($i " is missing from " manual)
    }
  } else {
    if (!/^[-+ ]/) fault("line " FNR " starts with none of #, ==, -, + and a space")
    if (!/^\+/) old[entries] = old[entries] substr($0, 2) "\n"
    if (!/^-/) new[entries] = new[entries] substr($0, 2) "\n"
  }
  previous = $0
  next
}

/^== / {
  flush()
  scenario = $2
  body = ""
}

{ body = body $0 "\n" }

END {
  flush()
  for (key in pending) {
    split(key, parts, SUBSEP)
    fault("an entry for " parts[2] " does not fit the recording")
  }
  exit failed
}
