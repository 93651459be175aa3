# Run by ../daemon.sh, against a daemon on a simulated subnet.
verbena_test(acm_live verbena_paths)
