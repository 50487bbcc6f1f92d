"""The torch.distributed backend "gloo_rocm". Importing this module registers it.

import gloo_rocm.torch

torch.distributed.init_process_group("gloo_rocm")
"""

import atexit
import copy
import functools
import os
import sys
from collections.abc import Iterator

import torch
import torch.distributed as dist

from gloo_rocm import _as_gloo, _is_gloo, _torch_build

_torch_build.require_match()
try:
    from gloo_rocm import _flight_recorder, _futures, _gloo_options, _special_cases
    from gloo_rocm._backend import Backend, Options, prepare_for_exit
    from gloo_rocm._status import GroupStatus, RankStatus, Statistics, statistics, status
except ImportError as error:
    raise ImportError(
        f"gloo_rocm's extension module does not load with this {_torch_build.identity()}: "
        f"{error}. {_torch_build.REMEDY}"
    ) from error

__all__ = [
    "NAME",
    "Backend",
    "GroupStatus",
    "Options",
    "RankStatus",
    "Statistics",
    "register",
    "statistics",
    "status",
]

NAME = "gloo_rocm"


def _has_gpu() -> bool:
    """Counting the GPUs may start their driver, after which a forked child could not use them."""
    if torch.cuda.is_initialized():
        return True
    drivers = ["/dev/kfd"] if torch.version.hip else ["/dev/nvidiactl", "/proc/driver/nvidia"]
    drivers.append("/dev/dxg")  # WSL has this for every vendor.
    if not torch.backends.cuda.is_built() or not any(map(os.path.exists, drivers)):
        return False
    try:
        return bool(torch.cuda._parse_visible_devices())
    except RuntimeError:
        return True  # The variables conflict, which PyTorch reports if the program uses a GPU.


class _Devices:
    """The kinds of device that a new group serves. PyTorch prefers a GPU if the list has one.

    The program may still choose its GPUs after the import, so this looks when a group is made.
    """

    def __iter__(self) -> Iterator[str]:
        yield "cpu"
        if _has_gpu():
            yield "cuda"  # A ROCm build of PyTorch calls its GPUs "cuda" too.


def register() -> None:
    """Makes the backend known to torch.distributed. It may be called any number of times."""
    dist.Backend.register_backend(NAME, _create, extended_api=True, devices=["cpu"])
    dist.Backend.backend_capability[NAME] = _Devices()


def _global_ranks(ranks: list[int]) -> list[int]:
    """A process keeps its first rank, though a shrink or reconfigure has renumbered the world."""
    world = _special_cases.backend_of(None) if ranks and dist.is_initialized() else None
    first_ranks = world.options.global_ranks_in_group if world else []
    return [first_ranks[rank] for rank in ranks] if first_ranks else ranks


def _create(
    group: "torch._C._distributed_c10d._DistributedBackendOptions",
    given: object,
    is_gloo: bool = False,
) -> Backend:
    # A group with a second backend passes that backend's options to both. Stock Gloo ignores even
    # its own here.
    if isinstance(given, Options):
        options = copy.copy(given)
    elif given is None or is_gloo or isinstance(given, torch._C._distributed_c10d.Backend.Options):
        options = Options()
    else:
        raise TypeError(f"pg_options must be a gloo_rocm.torch.Options, not {type(given)}")
    options._is_gloo = is_gloo
    if getattr(group, "enable_reconfigure", False):  # Older releases lack it.
        options.enable_reconfigure = True
    ranks = _global_ranks(group.global_ranks_in_group)
    return Backend(
        group.store,
        group.group_rank,
        group.group_size,
        group.timeout,
        options,
        ranks,
        group.group_id,
    )


def _take_name_gloo_if_asked() -> None:
    if _is_gloo():
        _as_gloo.install(NAME, functools.partial(_create, is_gloo=True))
        _flight_recorder.install_for_name_gloo()


@atexit.register
def _exit() -> None:
    prepare_for_exit(has_failed=hasattr(sys, "last_value") and not hasattr(sys, "ps1"))


register()
_take_name_gloo_if_asked()
_flight_recorder.install()
_futures.install()
_gloo_options.install()
_special_cases.install()
