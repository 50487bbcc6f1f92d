"""Wraps the functions of PyTorch's that treat only its built-in backends properly."""

import functools
import re
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d

from gloo_rocm._backend import Backend
from gloo_rocm._torch_build import is_before

CPU = torch.device("cpu")
CUSTOM = dist.ProcessGroup.BackendType.CUSTOM
Function = Callable[..., Any]


def _if_own(backend: Any) -> Backend | None:
    """TORCH_DISTRIBUTED_DEBUG=DETAIL puts each backend in a wrapper."""
    backend = getattr(backend, "wrapped_pg", backend)
    return backend if isinstance(backend, Backend) else None


def backend_of(group: Any, device: torch.device | None = None) -> Backend | None:
    """This backend, if it serves the group on that kind of device, or by default on any."""
    group = group or distributed_c10d._get_default_group()
    if not isinstance(group, dist.ProcessGroup):
        return None
    for each in group._device_types:
        if device in (None, each) and (own := _if_own(group._get_backend(each))):
            return own
    return None


def _default_backend(original: Function) -> Function:
    """Once a custom backend is registered, older releases give "cpu:gloo" no default."""

    def new_process_group(*arguments: Any, **keywords: Any) -> Any:
        group, store = original(*arguments, **keywords)
        if isinstance(group, dist.ProcessGroup) and group.name() == "undefined":
            if backend_of(group) is not None:
                group._set_default_backend(CUSTOM)
            elif "gloo" in re.split("[:,]", dist.get_backend_config(group)):
                group._set_default_backend(dist.ProcessGroup.BackendType.GLOO)
        return group, store

    return new_process_group


def _monitored_barrier(original: Function) -> Function:
    """Older releases refuse this call for any backend that is not named "gloo"."""

    def monitored_barrier(
        group: dist.ProcessGroup | None = None,
        timeout: timedelta | float | None = None,
        wait_all_ranks: bool = False,
    ) -> None:
        if backend_of(group, CPU) is None:
            original(group, timeout, wait_all_ranks)
            return
        if timeout is None:
            timeout = dist.default_pg_timeout
        elif not isinstance(timeout, timedelta):
            timeout = timedelta(seconds=timeout)
        (group or distributed_c10d._get_default_group()).monitored_barrier(timeout, wait_all_ranks)

    return monitored_barrier


def _set_timeout(original: Function) -> Function:
    """Older releases leave out other backends, and warn if that leaves none."""

    def set_timeout(timeout: timedelta, group: dist.ProcessGroup | None = None) -> None:
        if (own := backend_of(group)) is not None:
            own._set_default_timeout(timeout)
            served = group or distributed_c10d._get_default_group()
            if all(backend_of(served, device) for device in served._device_types):
                return
        original(timeout, group)

    return set_timeout


def _sequence_number(original: Function) -> Function:
    """Older releases refuse to pass these calls on to a custom backend."""

    def call(group: dist.ProcessGroup) -> Any:
        own = backend_of(group) if group.name() in ("custom", "gloo") else None
        return original(group) if own is None else getattr(own, original.__name__)()

    return call


def _name(original: Function) -> Function:
    def name(group: dist.ProcessGroup) -> Any:
        found = original(group)
        own = backend_of(group) if found == "custom" else None
        return "gloo" if own is not None and own.name() == "gloo" else found

    return name


def _backend_name(original: Function) -> Function:
    """ShardedTensor takes every other name to mean that a rank without shards is on a GPU."""

    def get_backend_name(group: dist.ProcessGroup) -> Any:
        found = original(group)
        own = backend_of(group) if found == "custom" else None
        is_like_gloo = own is not None and (own.name() == "gloo" or group._device_types == [CPU])
        return "gloo" if is_like_gloo else found

    return get_backend_name


def _shrunk_group(original: Function) -> Function:
    """PyTorch registers the backend for one kind of device, and as its own Gloo or NCCL.

    DDP's logger would then read it as an object of that class.
    """

    def create(backend: Any, ranks: list[int], metadata: Any, *rest: Any) -> Any:
        group = original(backend, ranks, metadata, *rest)
        if _if_own(backend) is None:
            return group
        config = dist.BackendConfig(metadata["backend_config"])
        names = config.get_device_backend_map()
        own_name = names[group._device_types[0].type]
        for device, name in names.items():
            if name == own_name:
                group._register_backend(torch.device(device), CUSTOM, backend)
        group._set_default_backend(CUSTOM)
        if attach := getattr(distributed_c10d, "_maybe_attach_flight_recorder", None):
            attach(group, config, ranks)
        return group

    return create


def _batch_isend_irecv(original: Function) -> Function:
    """Streams share hardware queues, where a waiting receive would hold up a later send."""

    def is_queued(operation: object) -> bool:
        return (
            isinstance(operation, dist.P2POp)
            and operation.tensor.is_cuda
            and not distributed_c10d._rank_not_in_group(operation.group)
            and isinstance(operation.group._get_backend(operation.tensor.device), Backend)
        )

    def batch_isend_irecv(p2p_op_list: Any) -> Any:
        is_eager_list = isinstance(p2p_op_list, list) and not torch.compiler.is_compiling()
        if not is_eager_list or not all(map(is_queued, p2p_op_list)):
            return original(p2p_op_list)
        order = sorted(range(len(p2p_op_list)), key=lambda i: p2p_op_list[i].op is dist.irecv)
        works = dict(zip(order, original([p2p_op_list[i] for i in order]), strict=True))
        return [works[i] for i in range(len(order))]

    return batch_isend_irecv


def _replace(owner: Any, name: str, wrap: Callable[[Function], Function]) -> None:
    original = getattr(owner, name)
    wrapper = functools.wraps(original)(wrap(original))
    setattr(owner, name, wrapper)
    if vars(dist).get(name) is original:
        vars(dist)[name] = wrapper


def install() -> None:
    _replace(distributed_c10d, "batch_isend_irecv", _batch_isend_irecv)
    _replace(dist.ProcessGroup, "name", _name)
    _replace(dist.ProcessGroup, "_get_backend_name", _backend_name)
    if hasattr(dist, "shrink_group"):
        _replace(distributed_c10d, "_create_shrunk_process_group", _shrunk_group)
    if is_before("2.14"):
        _replace(distributed_c10d, "_new_process_group_helper", _default_backend)
        _replace(distributed_c10d, "monitored_barrier", _monitored_barrier)
        _replace(distributed_c10d, "_set_pg_timeout", _set_timeout)
        _replace(dist.ProcessGroup, "_get_sequence_number_for_group", _sequence_number)
        _replace(dist.ProcessGroup, "_set_sequence_number_for_group", _sequence_number)
