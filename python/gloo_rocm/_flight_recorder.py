"""Adds the backend's collectives to the dumps of PyTorch's flight recorder, where it lacks them.

PyTorch's analysis pairs the ranks' entries by group and sequence number, and then checks names and
shapes by rules that were written for NCCL. So each call is described in the form that those rules
expect of a correct program.
"""

import functools
import json
import math
import pickle
from collections.abc import Callable
from typing import Any

import torch
from torch.distributed import distributed_c10d

from gloo_rocm._backend import enable_recorder, recorded_calls, recorded_groups
from gloo_rocm._torch_build import is_before

Fields = dict[str, Any]
Tensors = list[tuple[str, list[int]]]
c10d = torch._C._distributed_c10d

# PyTorch counts its own groups from 0.
FIRST_GROUP_ID = 1_000_000
# The collectives of each kind of callback have an order of their own.
SEQUENCES_PER_TAG = 10**12


def _count(tensors: Tensors) -> int:
    return sum(math.prod(shape) for _, shape in tensors)


def _joined(tensors: Tensors) -> Tensors:
    return [(tensors[0][0], [_count(tensors)])] if tensors else []


def _stacked(shares: Tensors, own: Tensors, size: int) -> Tensors | None:
    """The list of all ranks' shares, as a tensor for each of `own`. None if the shares differ."""
    if sorted(_count([each]) for each in shares) != sorted(_count([each]) for each in own * size):
        return None
    return [(dtype, [size, *shape]) for dtype, shape in own]


def _form(call: Fields) -> tuple[str, Tensors, Tensors]:
    """The call's name, inputs and outputs. Unequal shares are given as both inputs and outputs."""
    name, inputs, outputs = call["name"], call["inputs"], call["outputs"]
    if name == "all_gather list":
        stacked = _stacked(outputs, inputs, call["group_size"])
        return ("all_gather", inputs, stacked) if stacked else ("all_gather_v", outputs, outputs)
    if name == "reduce_scatter list":
        stacked = _stacked(inputs, outputs, call["group_size"])
        return (
            ("reduce_scatter", stacked, outputs)
            if stacked
            else ("reduce_scatter_v", inputs, inputs)
        )
    if name == "all_to_all list":
        return "all_to_all", _joined(inputs), _joined(outputs)
    return name, inputs, outputs


def _has_succeeded(call: Fields) -> bool:
    return bool(call["ended_ns"]) and not call["has_failed"]


def _entry(call: Fields, with_stack: bool, no_time: int | None) -> Fields:
    name, inputs, outputs = _form(call)
    has_started = not call["is_refused"] and (not call["is_queued"] or call["ended_ns"])
    entry = {
        "record_id": call["number"],
        "pg_id": FIRST_GROUP_ID + call["group"],
        "process_group": call["group_name"],
        "thread_name": call["thread_name"],
        "thread_id": call["thread_id"],
        "collective_seq_id": call["tag"] * SEQUENCES_PER_TAG + call["sequence"],
        "p2p_seq_id": 0,
        "op_id": call["sequence"],
        # The analysis rejects a library that it does not know.
        "profiling_name": f"gloo:{name}",
        "time_created_ns": call["created_ns"],
        "input_sizes": [shape for _, shape in inputs],
        "input_dtypes": [dtype for dtype, _ in inputs],
        "output_sizes": [shape for _, shape in outputs],
        "output_dtypes": [dtype for dtype, _ in outputs],
        "state": "completed" if _has_succeeded(call) else "started" if has_started else "scheduled",
        "time_discovered_started_ns": call["created_ns"] if has_started else no_time,
        "time_discovered_completed_ns": call["ended_ns"] if _has_succeeded(call) else no_time,
        "retired": bool(call["ended_ns"]) or call["is_captured"],
        "timeout_ms": call["timeout_ms"],
        "is_p2p": False,
    }
    if call["duration_ms"] is not None:
        entry["duration_ms"] = call["duration_ms"]
    if with_stack:
        keys = "name", "filename", "line"
        entry["frames"] = [dict(zip(keys, frame, strict=True)) for frame in call["stack"]]
    return entry


def _merged(theirs: list[Fields], ours: list[Fields]) -> list[Fields]:
    """As if one buffer had held both, since the analysis aligns the ranks by `record_id`."""
    if not theirs or not ours:
        return theirs or ours
    total = sum(entries[-1]["record_id"] + 1 for entries in (theirs, ours))
    overwritten = [each[0]["time_created_ns"] for each in (theirs, ours) if each[0]["record_id"]]
    both = sorted(theirs + ours, key=lambda entry: entry["time_created_ns"])
    both = [entry for entry in both if entry["time_created_ns"] >= max(overwritten, default=0)]
    for number, entry in enumerate(both, total - len(both)):
        entry["record_id"] = number
    return both


def _add_groups(dump: Fields, calls: list[Fields], number: Callable[[int], object]) -> None:
    unfinished: dict[int, int] = {}
    for call in calls:
        will_never_run = call["is_captured"] or call["is_refused"]
        if call["tag"] == 0 and not _has_succeeded(call) and not will_never_run:
            unfinished.setdefault(call["group"], call["sequence"])
    for group in recorded_groups():
        ranks = group["global_ranks"] or list(range(group["size"]))
        config = {"name": group["name"], "desc": group["description"], "ranks": str(ranks)}
        dump["pg_config"][group["name"]] = config
        if last := group["last_sequence"]:
            completed = unfinished.get(group["id"], last + 1) - 1
            dump["pg_status"][str(FIRST_GROUP_ID + group["id"])] = {
                "last_enqueued_collective": number(last),
                "last_started_collective": number(last),
                "last_completed_collective": number(completed or -1),
            }


def _is_active(entry: Fields) -> bool:
    """A call that has failed counts, but one that was refused or captured does not."""
    return bool(entry["state"] == "started" or not entry["retired"])


def _add_entries(dump: Fields, ours: list[Fields], only_active: bool | None) -> None:
    entries = _merged(dump.get("entries", []), ours)
    if entries:
        dump["entries"] = list(filter(_is_active, entries)) if only_active else entries


def _dumping_pickle(original: Callable[..., bytes]) -> Callable[..., bytes]:
    @functools.wraps(original)
    def dump_trace(
        includeCollectives: bool | None = None,
        includeStackTraces: bool | None = None,
        onlyActive: bool | None = None,
        backend: str = "gloo",
    ) -> bytes:
        if backend != "gloo":
            return original(includeCollectives, includeStackTraces, onlyActive, backend)
        with_stacks = includeCollectives is not False and includeStackTraces is not False
        calls = recorded_calls(with_stacks)  # First, since PyTorch's stacks may take seconds.
        dump = pickle.loads(original(includeCollectives, includeStackTraces, False))
        _add_groups(dump, calls, int)
        if includeCollectives is not False:
            _add_entries(dump, [_entry(call, with_stacks, None) for call in calls], onlyActive)
        return pickle.dumps(dump)

    return dump_trace


def _dumping_json(original: Callable[..., bytes]) -> Callable[..., bytes]:
    @functools.wraps(original)
    def dump_trace(
        includeCollectives: bool | None = None,
        onlyActive: bool | None = None,
        backend: str = "gloo",
    ) -> bytes:
        if backend != "gloo":
            return original(includeCollectives, onlyActive, backend)
        dump = json.loads(original(includeCollectives, False))
        calls = recorded_calls(with_stacks=False)
        _add_groups(dump, calls, str)
        if includeCollectives is not False:
            _add_entries(dump, [_entry(call, False, 0) for call in calls], onlyActive)
        return json.dumps(dump).encode()

    return dump_trace


def _record() -> None:
    enable_recorder(default_size=0 if is_before("2.11") else 2000)
    c10d._dump_fr_trace = _dumping_pickle(c10d._dump_fr_trace)
    c10d._dump_fr_trace_json = _dumping_json(c10d._dump_fr_trace_json)


def install() -> None:
    """From torch 2.15 on, PyTorch records other backends by itself."""
    if not hasattr(distributed_c10d, "_maybe_attach_flight_recorder"):
        _record()


def install_for_name_gloo() -> None:
    """Torch 2.15 expects every backend that is named "gloo" to record its own calls."""
    if "gloo" in getattr(distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", ()):
        _record()
