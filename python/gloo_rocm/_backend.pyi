from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import Any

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
        blocking_wait: bool | None = None,
    ) -> None: ...

    enable_reconfigure: bool
    """From torch 2.14 on."""

class Backend(c10d.Backend):
    """One rank of a process group, for frameworks that put their groups together themselves."""

    def __init__(
        self,
        store: c10d.Store,
        rank: int,
        size: int,
        timeout: timedelta = ...,
        options: Options | None = None,
        global_ranks: Sequence[int] = ...,
    ) -> None:
        """Returns once all ranks have arrived, or at once with `options.enable_reconfigure`.

        `global_ranks` name the group in its errors, and must be the same on all ranks.
        """

    @property
    def options(self) -> Options:
        """A copy of the group's options."""

    def get_error(self) -> c10d.ErrorType:
        """Whether the group has failed so far. It does not wait for queued calls."""

    def perform_nocolor_split(self, device: torch.device) -> None: ...

MESSAGE: int
NO_GROUP: int
QUEUED: int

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

def post(task: Callable[[], object]) -> None:
    """Runs a task, which must not raise, on one of the threads for callbacks."""

def prepare_for_exit(has_failed: bool) -> None:
    """Lets pending calls end, or aborts them if the program `has_failed`.

    A failure of queued calls that the program has not been told of makes the exit status 1.
    """
