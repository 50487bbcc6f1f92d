"""A process group for torchft, which configures the group anew whenever the replicas change.

manager = torchft.Manager(pg=ProcessGroupGlooRocm(), ...)
"""

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from gloo_rocm.torch import NAME, Backend, Options

try:
    from torchft.process_group import ProcessGroupWrapper  # type: ignore[import-not-found]
except ModuleNotFoundError as error:
    if error.name != "torchft":
        raise
    raise ModuleNotFoundError(
        "gloo_rocm.torchft needs torchft: pip install torchft", name=error.name
    ) from error

__all__ = ["ProcessGroupGlooRocm"]


class ProcessGroupGlooRocm(ProcessGroupWrapper):  # type: ignore[misc]
    """Takes the place of `torchft.ProcessGroupGloo`.

    `timeout` limits `configure` and each call. `settings` are those of `gloo_rocm.torch.Options`.
    """

    _pg: dist.ProcessGroup | None

    def __init__(self, timeout: timedelta = timedelta(seconds=60), **settings: Any) -> None:
        super().__init__(timeout)
        if not settings.pop("blocking_wait", True):
            raise ValueError(
                "ProcessGroupGlooRocm needs blocking_wait, because torchft must know whether a "
                "call has failed before it commits the step."
            )
        self._options = Options(blocking_wait=True, **settings)

    def getBackendName(self) -> str:
        return f"torchft-{NAME}"

    def shutdown(self) -> None:
        """Lets pending calls finish, and leaves the group."""
        group, self._pg = self._pg, None
        if group is not None:
            group.shutdown()

    def _create_pg(self, store: dist.Store, rank: int, world_size: int) -> dist.ProcessGroup:
        # torchft takes these ranks from the digits in the replicas' names, so they may repeat.
        ranks = self._global_ranks or []
        if len(set(ranks)) != world_size:
            ranks = []
        name = f"torchft_quorum_{self._quorum_id}_rank_{self._group_rank}"
        name = "torchft" if self._quorum_id is None else name
        backend = Backend(store, rank, world_size, self._timeout, self._options, ranks, name)

        kind = dist.ProcessGroup.BackendType.CUSTOM
        group = dist.ProcessGroup(store, rank, world_size)
        group._set_default_backend(kind)
        for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
            group._register_backend(torch.device(device), kind, backend)
        return group
