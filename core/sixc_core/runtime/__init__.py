"""What each running tier needs of its machine: time, folders, threads, ports and a watchdog."""
