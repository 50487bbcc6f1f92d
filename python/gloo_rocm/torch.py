"""The torch.distributed backend "gloo_rocm". Importing this module registers it.

import gloo_rocm.torch

torch.distributed.init_process_group("gloo_rocm")
"""

import atexit
import copy
import functools
import os
import sys
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from gloo_rocm import _as_gloo, _is_gloo, _torch_build

_torch_build.require_match()
try:
    from gloo_rocm import _futures
    from gloo_rocm._backend import Backend, Options, prepare_for_exit
except ImportError as error:
    raise ImportError(
        f"gloo_rocm's extension module does not load with this {_torch_build.identity()}: "
        f"{error}. {_torch_build.REMEDY}"
    ) from error

__all__ = ["NAME", "Backend", "Options", "register"]

NAME = "gloo_rocm"


def register() -> None:
    """Makes the backend known to torch.distributed. It may be called any number of times."""
    # A ROCm build of PyTorch calls its GPUs "cuda" too.
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu", "cuda"])


def _create(
    group: "torch._C._distributed_c10d._DistributedBackendOptions", options: object
) -> Backend:
    if options is not None and not isinstance(options, Options):
        raise TypeError(f"pg_options must be a gloo_rocm.torch.Options, not {type(options)}")
    if getattr(group, "enable_reconfigure", False):  # Older releases lack it.
        options = copy.copy(options or Options())
        options.enable_reconfigure = True
    ranks = group.global_ranks_in_group
    return Backend(group.store, group.group_rank, group.group_size, group.timeout, options, ranks)


def _create_as_gloo(
    group: "torch._C._distributed_c10d._DistributedBackendOptions", options: object
) -> Backend:
    """Like stock Gloo, it ignores options that are meant for the group's other backend."""
    if not isinstance(options, Options):
        is_chosen = os.environ.get("GLOO_ROCM_BLOCKING_WAIT", "").strip()
        options = Options(blocking_wait=None if is_chosen else True)
    return _create(group, options)


def _open_monitored_barrier() -> None:
    """Older releases refuse this call for any backend that is not named "gloo"."""
    original = dist.monitored_barrier

    @functools.wraps(original)
    def monitored_barrier(
        group: dist.ProcessGroup | None = None,
        timeout: timedelta | float | None = None,
        wait_all_ranks: bool = False,
    ) -> None:
        is_member = not distributed_c10d._rank_not_in_group(group)
        if not is_member or f"cpu:{NAME}" not in dist.get_backend_config(group).split(","):
            original(group, timeout, wait_all_ranks)
            return
        if timeout is None:
            timeout = dist.default_pg_timeout
        elif not isinstance(timeout, timedelta):
            timeout = timedelta(seconds=timeout)
        (group or distributed_c10d._get_default_group()).monitored_barrier(timeout, wait_all_ranks)

    for module in (dist, distributed_c10d):
        vars(module)["monitored_barrier"] = monitored_barrier


def _start_sends_first() -> None:
    """Streams share hardware queues, where a waiting receive would hold up a later send."""
    original = dist.batch_isend_irecv

    def is_queued(operation: object) -> bool:
        return (
            isinstance(operation, dist.P2POp)
            and operation.tensor.is_cuda
            and not distributed_c10d._rank_not_in_group(operation.group)
            and isinstance(operation.group._get_backend(operation.tensor.device), Backend)
        )

    @functools.wraps(original)
    def batch_isend_irecv(p2p_op_list: Any) -> Any:
        is_eager_list = isinstance(p2p_op_list, list) and not torch.compiler.is_compiling()
        if not is_eager_list or not all(map(is_queued, p2p_op_list)):
            return original(p2p_op_list)
        order = sorted(range(len(p2p_op_list)), key=lambda i: p2p_op_list[i].op is dist.irecv)
        works = dict(zip(order, original([p2p_op_list[i] for i in order]), strict=True))
        return [works[i] for i in range(len(order))]

    for module in (dist, distributed_c10d):
        vars(module)["batch_isend_irecv"] = batch_isend_irecv


@atexit.register
def _exit() -> None:
    prepare_for_exit(has_failed=hasattr(sys, "last_value") and not hasattr(sys, "ps1"))


register()
if _is_gloo():
    _as_gloo.install(NAME, _create_as_gloo)
_futures.install()
_start_sends_first()
if torch.__version__ < "2.14":
    _open_monitored_barrier()
