"""Real processes under a seeded schedule of faults, and ledgers of readings and decisions: `make chaos`."""
