# Plots the samples of the set "sizes". usage: gnuplot -c sizes.gnuplot SAMPLES.tsv OUT.svg
set terminal svg size 720,400 font "sans-serif,13" background "white"
set output ARG2
set datafile separator "\t"
set datafile missing NaN
set title "Mean bandwidth between two processes of one host"
set logscale xy
set xlabel "Message size"
set ylabel "MB/s"
set xrange [1:2**27]
set xtics ("2 B" 2, "16 B" 16, "128 B" 128, "1 KiB" 2**10, "8 KiB" 2**13, "64 KiB" 2**16, \
           "512 KiB" 2**19, "4 MiB" 2**22, "64 MiB" 2**26)
set grid linecolor "gray80"
set key right bottom
set termoption noenhanced
plot for [tool in "ib_send_bw ib_write_bw ib_read_bw UCX"] ARG1 \
     using 1:(strcol(3) eq tool ? $4 : NaN) smooth unique with linespoints linewidth 2 \
     title (tool eq "UCX" ? "UCX tag_bw over posix,cma" : tool . " on verbena")
