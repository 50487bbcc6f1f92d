"""Times torch.distributed with this backend and with stock Gloo, in turns within one job.

    torchrun --standalone --nproc-per-node=2 benchmarks/pytorch.py [--device cuda]

Each figure is the median over the turns of the slowest rank's mean. Every result is checked. A
turn lasts until the GPU has finished its calls, except in the rows of `--calls host`: those give
the time for which a call holds the host while a long kernel keeps the GPU busy.
"""

import argparse
import os
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import gloo_rocm.torch
import torch
import torch.distributed as dist
from torch import nn

SIZES = [8, 4 << 10, 64 << 10, 1 << 20, 25 << 20, 64 << 20]

# About 0.1 s. The calls behind it are few enough for the driver's queue, which blocks when full.
LONG_KERNEL_CYCLES = 200_000_000
QUEUED_CALLS = 50


@dataclass
class Trial:
    """`run` can be repeated. `is_right` runs it once more, on fresh data, and checks that."""

    run: Callable[[], object]
    is_right: Callable[[], bool]


@dataclass
class Setting:
    device: torch.device
    dtype: torch.dtype
    turns: int
    seconds: float

    def pattern(self, count: int, rank: int) -> torch.Tensor:
        """Whole numbers whose sums over 32 ranks are exact in bfloat16."""
        return (torch.arange(count, device=self.device) + rank).remainder(7).to(self.dtype)

    def synchronize(self) -> None:
        if self.device.type != "cpu":
            torch.cuda.synchronize()


def collective(name: str, size: int, setting: Setting, group: dist.ProcessGroup) -> Trial:
    """`size` is the bytes in the larger tensor."""
    rank, ranks = group.rank(), group.size()
    share = max(1, size // setting.dtype.itemsize // ranks)
    whole = setting.pattern(share * ranks, rank)
    part, other = whole[:share].clone(), whole.clone()

    def inputs() -> list[torch.Tensor]:
        return [setting.pattern(share * ranks, each) for each in range(ranks)]

    def total() -> torch.Tensor:
        return torch.stack(inputs()).sum(0)

    calls: dict[str, tuple[Callable[[], object], torch.Tensor, Callable[[], torch.Tensor]]] = {
        "all_reduce": (lambda: dist.all_reduce(whole, group=group), whole, total),
        "broadcast": (lambda: dist.broadcast(whole, 0, group), whole, lambda: inputs()[0]),
        "all_gather": (
            lambda: dist.all_gather_into_tensor(other, part, group),
            other,
            lambda: torch.cat([each[:share] for each in inputs()]),
        ),
        "reduce_scatter": (
            lambda: dist.reduce_scatter_tensor(part, whole, group=group),
            part,
            lambda: total().chunk(ranks)[rank],
        ),
        "all_to_all": (
            lambda: dist.all_to_all_single(other, whole, group=group),
            other,
            lambda: torch.cat([each.chunk(ranks)[rank] for each in inputs()]),
        ),
    }
    run, result, expected = calls[name]

    def is_right() -> bool:
        result.fill_(-1)
        whole.copy_(setting.pattern(share * ranks, rank))
        run()
        return bool(torch.equal(result, expected()))

    return Trial(run, is_right)


def ddp_step(setting: Setting, group: dist.ProcessGroup) -> Trial:
    """A transformer of 13 million parameters, on 64 tokens per rank."""
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(512, 8, 2048, dropout=0.0, batch_first=True)
    encoder = nn.TransformerEncoder(layer, 4).to(setting.device, setting.dtype)
    model = nn.parallel.DistributedDataParallel(encoder, process_group=group)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    torch.manual_seed(group.rank())
    inputs, targets = torch.randn(2, 2, 32, 512, device=setting.device, dtype=setting.dtype)

    def run() -> None:
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.mse_loss(model(inputs), targets))
        optimizer.step()

    def is_right() -> bool:
        run()
        sums = [parameter.double().sum().item() for parameter in model.parameters()]
        everyones: list[object] = [None] * group.size()
        dist.all_gather_object(everyones, sums)
        return all(each == sums for each in everyones)

    return Trial(run, is_right)


def time_of(trial: Trial, repeats: int, setting: Setting) -> float:
    setting.synchronize()
    dist.barrier()
    start = time.perf_counter()
    for _ in range(repeats):
        trial.run()
    setting.synchronize()
    mean = torch.tensor((time.perf_counter() - start) / repeats)
    dist.all_reduce(mean, dist.ReduceOp.MAX)
    return float(mean)


def compare(label: str, trials: dict[str, Trial], setting: Setting) -> None:
    repeats = {}
    for name, trial in trials.items():
        if not trial.is_right():
            sys.exit(f"{label} with {name} gave a wrong result on rank {dist.get_rank()}")
        repeats[name] = max(2, int(setting.seconds / time_of(trial, 3, setting)))
    times: dict[str, list[float]] = {name: [] for name in trials}
    for _ in range(setting.turns):
        for name, trial in trials.items():
            times[name].append(time_of(trial, repeats[name], setting))
    stock, *ours = (1e6 * statistics.median(each) for each in times.values())
    cells = [f"{each:,.1f} ({stock / each:.1f}x)" for each in ours]
    report(label, f"{stock:,.1f}", *cells)


def host_time(is_async: bool, setting: Setting, group: dist.ProcessGroup) -> float:
    """Seconds to queue a small all_reduce and to wait() for it, behind a long kernel."""
    data = torch.zeros(1024, device=setting.device, dtype=setting.dtype)
    dist.all_reduce(data, group=group)
    data[0] = 1 if group.rank() == 0 else 0
    setting.synchronize()
    dist.barrier()
    torch.cuda._sleep(LONG_KERNEL_CYCLES)
    (kernel := torch.cuda.Event()).record()
    start = time.perf_counter()
    for _ in range(QUEUED_CALLS):
        if work := dist.all_reduce(data, dist.ReduceOp.MAX, group, is_async):
            work.wait()
    mean = torch.tensor((time.perf_counter() - start) / QUEUED_CALLS)
    if kernel.query():
        sys.exit(f"queueing took longer than the long kernel on rank {dist.get_rank()}")
    if data.sum() != 1:
        sys.exit(f"a queued all_reduce gave a wrong result on rank {dist.get_rank()}")
    dist.all_reduce(mean, dist.ReduceOp.MAX)
    return float(mean)


def compare_host_times(groups: list[dist.ProcessGroup], setting: Setting) -> None:
    """Stock Gloo has no figure, since it holds the host until the kernel has ended."""
    for is_async in (False, True):
        times = [[host_time(is_async, setting, g) for _ in range(setting.turns)] for g in groups]
        cells = [f"{1e6 * statistics.median(each):,.1f}" for each in times]
        report(f"host, async_op={is_async}", "", *cells)


def report(label: str, *cells: str) -> None:
    if dist.get_rank() == 0:
        print(f"{label:<26}", *(f"{cell:>20}" for cell in cells), flush=True)


def parse_arguments() -> argparse.Namespace:
    calls = ["all_reduce", "broadcast", "all_gather", "reduce_scatter", "all_to_all", "ddp"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", type=str.lower, choices=["cpu", "cuda"], default="cpu")
    types = ["float32", "bfloat16", "float16"]
    parser.add_argument("--dtype", type=str.lower, choices=types, default="float32")
    parser.add_argument("--calls", type=str.lower, nargs="+", choices=[*calls, "host"])
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="in bytes")
    parser.add_argument("--turns", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each turn")
    arguments = parser.parse_args()
    if min(arguments.turns, arguments.seconds, *arguments.sizes) <= 0:
        parser.error("--sizes, --turns and --seconds must be positive")
    if arguments.calls is None:
        arguments.calls = [*calls, "host"] if arguments.device == "cuda" else calls
    if "host" in arguments.calls and arguments.device != "cuda":
        parser.error("--calls host needs --device cuda")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    dist.init_process_group("gloo")
    if arguments.device == "cuda":
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    device, dtype = torch.device(arguments.device), getattr(torch, arguments.dtype)
    setting = Setting(device, dtype, arguments.turns, arguments.seconds)
    tcp = gloo_rocm.torch.Options(transport="tcp")
    groups = {
        "gloo": dist.new_group(),
        "gloo_rocm, tcp": dist.new_group(backend=gloo_rocm.torch.NAME, pg_options=tcp),
        "gloo_rocm": dist.new_group(backend=gloo_rocm.torch.NAME),
    }
    report(f"torch {torch.__version__}, {dist.get_world_size()} ranks, {dtype} on {device}")
    report("microseconds", *groups)
    for call in arguments.calls:
        if call == "ddp":
            compare("DDP step", {name: ddp_step(setting, g) for name, g in groups.items()}, setting)
            continue
        if call == "host":
            compare_host_times([g for name, g in groups.items() if name != "gloo"], setting)
            continue
        for size in arguments.sizes:
            trials = {name: collective(call, size, setting, g) for name, g in groups.items()}
            compare(f"{call} {size:,} B", trials, setting)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
