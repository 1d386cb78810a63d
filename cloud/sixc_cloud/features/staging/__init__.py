"""Bringing a change to machines in stages: a canary first, and the rest once it has passed its trial.

Models (`rollouts`), releases (`upgrades`) and the config of tags (`pushes`) each enter a `ChangeKind`,
which names their tables, and a subclass of `Step`, which judges their trials.
"""
