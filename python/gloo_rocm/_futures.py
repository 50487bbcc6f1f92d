"""Tells the backend which of its calls each Python callback stems from.

PyTorch's futures have no hook for that, and run a callback on the attaching thread if they are
complete. So this wraps the functions that make futures and attach callbacks to them.
"""

import contextlib
import functools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist

from gloo_rocm._backend import AttachedCallback, origin_of, post

Future = torch._C.Future
Callback = Callable[[Any], Any]


class Origin(NamedTuple):
    group: int
    """Identifies the group of a collective, and is 0 for a message."""

    gpus: list[torch.device]


_origins: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()
_add_done_callback = Future.add_done_callback


def _noting_origin(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def get_future(work: Any) -> Any:
        future = original(work)
        if (origin := origin_of(work)) is not None:
            _origins[future] = Origin(*origin)
        return future

    return get_future


def _merging_origins(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def collect_all(futures: Any) -> Any:
        future = original(futures)
        origins = [_origins[each] for each in futures if each in _origins]
        if origins:
            is_ordered = len(origins) == len(futures) and all(each.group for each in origins)
            _origins[future] = Origin(origins[0].group if is_ordered else 0, origins[0].gpus)
        return future

    return collect_all


def _ordering(original: Callable[[Any, Callback], Any]) -> Callable[[Any, Callback], Any]:
    @functools.wraps(original)
    def attach(future: Any, callback: Callback) -> Any:
        origin = _origins.get(future)
        attached = AttachedCallback(origin.group if origin else 0)
        if origin is None:
            return original(future, functools.partial(attached.run, callback))

        def run(_: Any) -> Any:
            with contextlib.suppress(Exception):
                future.wait()  # The current streams now follow its result.
            return attached.run(callback, future)

        # A callback may wait for its turn, so it must not share a thread with the future's others.
        trigger = future if future.done() else Future(origin.gpus)
        result = original(trigger, run)
        if trigger is not future:
            _add_done_callback(future, lambda _: post(lambda: trigger.set_result(None)))
        if result is not None:
            _origins[result] = origin
        return result

    return attach


def install() -> None:
    for owner, name, wrap in (
        (dist.Work, "get_future", _noting_origin),
        (torch._C, "_collect_all", _merging_origins),
        (Future, "then", _ordering),
        (Future, "add_done_callback", _ordering),
    ):
        setattr(owner, name, wrap(getattr(owner, name)))
