# Turns samples (work, unit, who, value) into a table. The ratio is to the best peer, and above 1
# when verbena is better. A rate is better high, and every other unit low.

function sort(key, i, j, value) {
  for (i = 2; i <= count[key]; i++) {
    value = sample[key, i]
    for (j = i; j > 1 && sample[key, j - 1] > value; j--) sample[key, j] = sample[key, j - 1]
    sample[key, j] = value
  }
}
function median(key) {
  return (sample[key, int((count[key] + 1) / 2)] + sample[key, int(count[key] / 2) + 1]) / 2
}
function figure(value) { return sprintf(value >= 100 ? "%.0f" : "%.3g", value) }
function cell(key) {
  sort(key)
  return figure(median(key)) " (" figure(sample[key, 1]) " to " figure(sample[key, count[key]]) ")"
}

$4 + 0 <= 0 { print "bench: no figure for " $1 " from " $3 > "/dev/stderr"; failed = 1; next }
!($1 in unit) { order[++works] = $1; unit[$1] = $2 }
$3 != "verbena" && !(($1, $3) in count) { peer[$1, ++peers[$1]] = $3 }
{ key = $1 SUBSEP $3; sample[key, ++count[key]] = $4 + 0 }

END {
  print "| Work | Unit | Verbena | Peer | Ratio |\n| --- | --- | --- | --- | --- |"
  for (w = 1; w <= works; w++) {
    work = order[w]; ours = work SUBSEP "verbena"; others = ""; ratio = ""
    if (!(ours in count)) continue
    own = cell(ours)
    for (p = 1; p <= peers[work]; p++) {
      key = work SUBSEP peer[work, p]
      others = others (p > 1 ? "; " : "") peer[work, p] " " cell(key)
      lead = unit[work] !~ /second|\/s/ ? median(key) / median(ours) : median(ours) / median(key)
      if (ratio == "" || lead < ratio) ratio = lead
    }
    print "| " work " | " unit[work] " | " own " | " others " | " (ratio == "" ? "" : figure(ratio)) " |"
  }
  exit failed
}
