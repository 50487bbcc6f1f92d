"""A process group's counters, and what its ranks are doing now. Times are in seconds."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

from gloo_rocm import _special_cases
from gloo_rocm._backend import STATUS_TIMEOUT, Backend


@dataclass(frozen=True)
class Statistics:
    """One rank's counts since its group was made, shrunk or reconfigured."""

    collectives: int
    collective_bytes: int
    sends: int
    sent_bytes: int
    receives: int
    received_bytes: int
    waited: float
    waited_for: dict[int, float]
    """By the rank that was awaited, numbered within the group."""


@dataclass(frozen=True)
class RankStatus:
    """The fields after `state` are empty or zero unless the rank has answered."""

    host: str
    pid: int
    global_rank: int | None
    state: Literal["answered", "silent", "gone", "unknown"]
    call: str
    time_in_call: float
    last_call: str
    awaited: list[int]
    time_waiting: float
    error: str
    statistics: Statistics


@dataclass(frozen=True)
class GroupStatus:
    ranks: list[RankStatus]
    stragglers: dict[int, float]
    """The ranks that the others keep waiting for, worst first, and the part of the time lost."""

    findings: list[str]


def _backend_of(group: Any) -> Backend:
    backend = group if isinstance(group, Backend) else _special_cases.backend_of(group)
    if backend is None:
        raise ValueError("this process is in no such group, or gloo_rocm is not its backend")
    return backend


def statistics(group: Any = None) -> Statistics:
    """This rank's calls, their bytes, and the time that it has spent waiting for each rank."""
    return Statistics(**_backend_of(group)._statistics())


def status(group: Any = None, timeout: timedelta = STATUS_TIMEOUT) -> GroupStatus:
    """Asks all ranks of the group. It is no collective, and works while the group hangs."""
    ranks, stragglers, findings = _backend_of(group)._status(timeout)
    return GroupStatus(
        [RankStatus(**fields, statistics=Statistics(**counts)) for fields, counts in ranks],
        stragglers,
        findings,
    )
