"""What compiled code needs when it runs: its entry, threads, callbacks and Ctrl-C."""
