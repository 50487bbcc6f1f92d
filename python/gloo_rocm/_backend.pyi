from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any, overload

import torch
from torch._C import _distributed_c10d as c10d

class Options(c10d.Backend.Options):
    """For `pg_options`. A setting that is left out comes from its environment variable."""

    def __init__(
        self,
        *,
        transport: str | None = None,
        interfaces: str | None = None,
        ordered: bool | None = None,
        ports: str | None = None,
        advertise: str | None = None,
        secret: str | None = None,
        tls_cert: str | None = None,
        tls_key: str | None = None,
        tls_ca: str | None = None,
        trace: str | None = None,
        gpu_ipc: bool | None = None,
        rails: int | None = None,
        tuning: str | None = None,
        cards: str | None = None,
        blocking_wait: bool | None = None,
    ) -> None: ...

    enable_reconfigure: bool
    """From torch 2.14 on."""

    _is_gloo: bool
    """Whether the program has asked for the name "gloo"."""

class Backend(c10d.Backend):
    """One rank of a process group, for frameworks that put their groups together themselves."""

    @overload
    def __init__(
        self,
        store: c10d.Store,
        rank: int,
        size: int,
        timeout: timedelta = ...,
        options: Options | None = None,
        global_ranks: Sequence[int] = ...,
        name: str = "",
    ) -> None:
        """Returns once all ranks have arrived, or at once with `options.enable_reconfigure`.

        Errors, logs and traces give the `name` and the `global_ranks`, which must be the same on
        all ranks.
        """

    @overload
    def __init__(
        self, store: c10d.Store, rank: int, size: int, options: c10d.Backend.Options
    ) -> None:
        """As for ProcessGroupGloo. The timeout, name and global ranks come from the options."""

    @property
    def options(self) -> Options:
        """A copy of the group's options."""

    def get_error(self) -> c10d.ErrorType:
        """Whether the group has failed so far. It does not wait for queued calls."""

    def _statistics(self) -> dict[str, Any]: ...
    def _status(
        self, timeout: timedelta
    ) -> tuple[list[tuple[dict[str, Any], dict[str, Any]]], dict[int, float], list[str]]:
        """Each rank's fields and statistics, the stragglers, and the findings."""

    def _set_default_timeout(self, timeout: timedelta) -> None: ...
    def perform_nocolor_split(self, device: torch.device) -> None: ...

MESSAGE: int
NO_GROUP: int
QUEUED: int
STATUS_TIMEOUT: timedelta

class AttachedCallback:
    """A callback's place in the order of the collectives that callbacks start."""

    def __init__(self, origin: int, is_awaited: bool) -> None: ...
    def bring_forward(self) -> None: ...
    def has_returned(self) -> bool: ...
    def run(
        self, callback: Callable[[Any], Any], future: Any, before_waiting: Callable[[], None]
    ) -> Any: ...

def origin_of(work: c10d.Work) -> tuple[int, list[torch.device]] | None:
    """The id of a collective's group, MESSAGE or QUEUED, and its GPUs. None for other backends."""

def enable_recorder(default_size: int) -> None:
    """Has the collectives of later groups recorded, as PyTorch's variables for its recorder say."""

def recorded_groups() -> list[dict[str, Any]]:
    """The recorded groups that still exist, or still have calls in the recorder."""

def recorded_calls(with_stacks: bool) -> list[dict[str, Any]]:
    """The last collectives, oldest first. `ended_ns` is 0 for a call that has not ended."""

def post(task: Callable[[], object]) -> None:
    """Runs a task, which must not raise, on one of the threads for callbacks."""

def prepare_for_exit(has_failed: bool) -> None:
    """Lets pending calls end, or aborts them if the program `has_failed`.

    A failure of queued calls that the program has not been told of makes the exit status 1.
    """
