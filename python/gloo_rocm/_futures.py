"""Tells the backend which of its calls each Python callback stems from, and runs those callbacks.

PyTorch's futures have no hook for that, and run a callback on the attaching thread if they are
complete. So this wraps the functions that make futures and attach callbacks to them.

Callbacks run in PyTorch's order: one after the other, each followed by the callbacks of its own
future. A callback that must wait for its turn to start a collective first hands the remaining
callbacks to another thread, since it may be waiting for one of them. PyTorch's own callback list
cannot be handed over. So each callback is attached to a trigger, which is a future of its own, and
this module keeps lists of triggers.

None of that applies to a call that is queued on a GPU stream. Its future is complete on all ranks,
so its callbacks are part of whatever attaches them.
"""

import contextlib
import dataclasses
import functools
import threading
import weakref
from collections import deque
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from gloo_rocm._backend import MESSAGE, NO_GROUP, QUEUED, AttachedCallback, origin_of, post

Future = torch._C.Future
Callback = Callable[[Any], Any]


@dataclasses.dataclass
class Source:
    """What is known of a future that stems from the backend's calls."""

    origin: int
    gpus: list[torch.device]
    needs: list[AttachedCallback] = dataclasses.field(default_factory=list)
    """The callbacks that have to return before it completes, in order."""

    triggers: deque[Any] = dataclasses.field(default_factory=deque)


class ThisThread(threading.local):
    due: list[Any] | None = None
    """The triggers that this thread has yet to complete, in reverse order."""

    released: list[Any] | None = None
    """Between two callbacks: the triggers of the futures that the first has completed."""


_sources: weakref.WeakKeyDictionary[Any, Source] = weakref.WeakKeyDictionary()
_thread = ThisThread()
_add_done_callback, _wait = Future.add_done_callback, Future.wait


def _complete(due: list[Any]) -> None:
    outer = _thread.due, _thread.released
    _thread.due = due
    try:
        while due:
            _thread.released = released = list[Any]()
            due.pop().set_result(None)
            due.extend(reversed(released))
    finally:
        _thread.due, _thread.released = outer


def _release(triggers: deque[Any], _future: Any) -> None:
    taken = []
    with contextlib.suppress(IndexError):
        while True:
            taken.append(triggers.popleft())
    if _thread.released is not None:
        _thread.released.extend(taken)
    elif taken:
        post(functools.partial(_complete, taken[::-1]))


def _hand_over() -> None:
    if _thread.due:
        rest = _thread.due.copy()
        _thread.due.clear()
        post(functools.partial(_complete, rest))


def _run(attached: AttachedCallback, callback: Callback, future: Any) -> Any:
    released, _thread.released = _thread.released, None
    try:
        return attached.run(callback, future, _hand_over)
    finally:
        _thread.released = released


def _noting_source(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def get_future(work: Any) -> Any:
        future = original(work)
        if (origin := origin_of(work)) is not None:
            _sources[future] = _sources.setdefault(work, Source(*origin))
        return future

    return get_future


def _noting_source_of_outcome(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    noting = _noting_source(original)

    @functools.wraps(original)
    def get_future_result(work: Any) -> Any:
        future = noting(work)
        if future in _sources and _sources[future].origin == MESSAGE:
            work.get_future()  # This starts the message's timeout.
        return future

    return get_future_result


def _is_queued(future: Any) -> bool:
    return future in _sources and _sources[future].origin == QUEUED


def _merging_sources(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def collect_all(futures: Any) -> Any:
        future = original(futures)
        timed = [each for each in futures if not _is_queued(each)]
        sources = [_sources[each] for each in timed if each in _sources]
        origins = {each.origin for each in sources}
        if futures and not timed:
            _sources[future] = _sources[futures[0]]
        elif MESSAGE in origins:
            _sources[future] = Source(MESSAGE, sources[0].gpus)
        elif sources and len(sources) == len(timed):
            origin = origins.pop() if len(origins) == 1 else NO_GROUP
            _sources[future] = Source(
                origin, sources[0].gpus, [each for source in sources for each in source.needs]
            )
        return future

    return collect_all


def _keeping_closure(callback: Callback) -> Callback:
    """Tells the caching allocator that the callback's stream uses the tensors of its closure.

    PyTorch does that only for the future's value. PowerSGD's last callback reads a tensor that is
    freed when it returns, and that the next bucket would overwrite before the GPU has read it.
    """

    def run(future: Any) -> Any:
        for cell in getattr(callback, "__closure__", None) or ():
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                value = cell.cell_contents
                if type(value) is torch.Tensor and value.is_cuda and value.layout == torch.strided:
                    value.record_stream(torch.cuda.current_stream(value.device))
        return callback(future)

    return run


def _ordering(original: Callable[[Any, Callback], Any]) -> Callable[[Any, Callback], Any]:
    @functools.wraps(original)
    def attach(future: Any, callback: Callback) -> Any:
        source = _sources.get(future)
        if source is None:
            # Nothing says that this future will ever complete, so no callback waits for this one.
            attached = AttachedCallback(NO_GROUP, is_awaited=False)
            return original(future, functools.partial(_run, attached, callback))
        if source.origin == QUEUED or source.gpus:
            callback = _keeping_closure(callback)
        if source.origin == QUEUED:
            if (result := original(future, callback)) is not None:
                _sources[result] = source
            return result
        attached = AttachedCallback(source.origin, is_awaited=True)

        def run(_: Any) -> Any:
            with contextlib.suppress(Exception):
                _wait(future)  # The current streams now follow its result.
            return _run(attached, callback, future)

        trigger = future if future.done() else Future(source.gpus)
        result = original(trigger, run)
        if trigger is not future:
            source.triggers.append(trigger)
            _add_done_callback(future, functools.partial(_release, source.triggers))
        if result is not None:
            needs = [each for each in source.needs if not each.has_returned()]
            _sources[result] = Source(source.origin, source.gpus, [*needs, attached])
        return result

    return attach


def _bringing_forward(original: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(original)
    def wait(future: Any) -> Any:
        if (source := _sources.get(future)) is not None:
            for attached in source.needs:
                attached.bring_forward()
        return original(future)

    return wait


def install() -> None:
    for owner, name, wrap in (
        (dist.Work, "get_future", _noting_source),
        (dist.Work, "get_future_result", _noting_source_of_outcome),
        (torch._C, "_collect_all", _merging_sources),
        (Future, "wait", _bringing_forward),
        (Future, "then", _ordering),
        (Future, "add_done_callback", _ordering),
    ):
        setattr(owner, name, wrap(getattr(owner, name)))
