"""A version from the registry, run over stored readings. A bad file can crash, so a child process does it."""
