"""Whose turn it is. These rules are the same for every kind of change, and touch no store."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from sixc_cloud.features.staging.steps import ON_TRIAL, OPEN, READY, Step, Timers

S = TypeVar("S", bound=Step)


def advance(steps: Sequence[Step], now: int, timers: Timers) -> None:
    """Move on one change, given at least its open steps and its canaries."""
    open_steps = [step for step in steps if step.state in OPEN]
    for step in open_steps:
        if step.revoked:
            step.enter("cancelled", now, f"the {step.kind} was revoked")
        else:
            step.settle(now, timers)
        if step.state in ON_TRIAL:
            _listen(step, timers)
    proven = proven_batches(steps)
    for step in open_steps:
        if step.state == "failed" and step.batch not in proven:
            _call_off(open_steps, step, proven, now)
    others = {step.machine_id: step for step in steps if step.state in OPEN}
    for key, batch in batches(others.values()).items():
        ready = [
            step for step in batch if step.state in READY and not (step.halted_by or step.follows in others)
        ]
        # An offline machine would keep the rest waiting, so it is the canary only if there is no rest.
        may_be_offline = key in proven or len(others) == 1
        ready = [step for step in ready if step.online or (may_be_offline and step.begins_offline)]
        if ready and key not in proven:
            ready = [] if _ahead(batch) else [min(ready, key=lambda step: step.risk)]
        for step in ready:
            step.canary = key not in proven
            step.begin(now)


def batches(steps: Iterable[S]) -> dict[tuple[str, str], list[S]]:
    found = defaultdict(list)
    for step in steps:
        found[step.batch].append(step)
    return found


def proven_batches(steps: Iterable[Step]) -> set[tuple[str, str]]:
    return {step.batch for step in steps if step.canary and step.proven}


def holdups(steps: Sequence[Step]) -> dict[int, str]:
    """By machine id: what each waits for that has not had its turn, if anything."""
    others, proven = {step.machine_id: step for step in steps if step.state in OPEN}, proven_batches(steps)
    found = {}
    for key, batch in batches(others.values()).items():
        ahead = None if key in proven else _ahead(batch)
        turn = f"{ahead.machine} {'goes first' if ahead.canary else 'is still in shadow'}" if ahead else ""
        for step in batch:
            if step.state in READY:
                halt = step.halted_by and f"it is halted by {step.halted_by}"
                gateway = others.get(step.follows or 0)
                found[step.machine_id] = halt or (
                    f"its gateway {gateway.machine} goes before it" if gateway else turn
                )
    return found


def silent_canaries(steps: Sequence[S]) -> list[S]:
    """Those that hold up other machines."""
    followed, wanting = {step.follows for step in steps if step.state in READY}, wanting_canary(steps)
    silent = (step for step in steps if step.canary and step.silence and not step.proven)
    return [step for step in silent if step.batch in wanting or step.machine_id in followed]


def wanting_canary(steps: Sequence[Step]) -> set[tuple[str, str]]:
    """The batches in which machines still wait for one to pass."""
    return {step.batch for step in steps if step.state in (*READY, "shadow")} - proven_batches(steps)


def _ahead(batch: Sequence[Step]) -> Step | None:
    """A canary holds the rest until its verdict, however long. A shadow does so only while it reports."""
    canaries = (step for step in batch if step.state == "watched" and step.canary)
    shadows = (step for step in batch if step.state == "shadow" and step.online and not step.silence)
    return next(canaries, None) or next(shadows, None)


def _listen(step: Step, timers: Timers) -> None:
    """Only the machine ends its silence. Timers that have started afresh do not."""
    who, progress = (step.subject, step.change_id, step.machine_id), f"{step.state} {step.progress}"
    has_stalled = timers.lasted_s(who, progress) > step.patience_s
    is_gone = not step.online and (timers.lasted_s(who, "offline") > step.offline_grace_s or step.silence)
    step.silence = progress if has_stalled or step.silence == progress else "offline" if is_gone else ""


def _call_off(steps: Sequence[Step], failed: Step, proven: Collection[tuple[str, str]], now: int) -> None:
    """Machines that have followed a canary of their own finish their trials."""
    reason = f"{failed.machine} went first and failed" if failed.canary else f"it failed on {failed.machine}"
    for step in steps:
        has_followed = step.state == "watched" and step.batch in proven
        if step.state in OPEN and step.content == failed.content and not has_followed:
            step.enter("halted", now, reason)
