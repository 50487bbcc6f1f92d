"""Reduction kernels, and allreduces of device buffers."""

import re

from .cpu import Case
from .harness import BENCH, Harness
from .interleave import OURS, Variants, run_interleaved
from .processes import RunError, UnavailableError, run

OURS_ON_TCP = f"{OURS}, TCP"
TORCH_GLOO = "PyTorch's gloo"
NCCL = "NCCL, sockets"


def require_gpu(harness: Harness) -> None:
    info = run([harness.program(BENCH), "--info"], harness.limit)
    gpu = re.search(r"^GPU 0\W+(.+)", info, re.MULTILINE)
    if not gpu:
        raise UnavailableError("there is no GPU, or the library was not built for one")
    harness.record.versions["GPU"] = gpu[1]


def kernel_series(dtype: str, op: str, sources: int) -> str:
    return f"{dtype}, {op} of {sources}"


def kernel_shares(table: str) -> dict[str, float]:
    """Reads the output of gloo-rocm-kernel-bench."""
    rows = re.findall(r"^ *(\w+) +(\w+) +(\d+) +(\d+) +(\d+) +\d+% same$", table, re.MULTILINE)
    if not rows:
        raise RunError(f"gloo-rocm-kernel-bench printed no table, but: {table[:200]}")
    return {
        kernel_series(dtype, op, int(sources)): int(kernel) / int(copy)
        for dtype, op, sources, kernel, copy in rows
    }


def kernels(harness: Harness) -> None:
    require_gpu(harness)
    harness.record.method = "median of launches that take turns with the copy"
    table = run([harness.program("gloo-rocm-kernel-bench")], harness.limit)
    for series, share in kernel_shares(table).items():
        harness.record.add(series, harness.sizes[0], share)


def allreduce(dtype: str, harness: Harness) -> None:
    require_gpu(harness)
    against_torch(dtype, "device", harness)


def against_torch(dtype: str, memory: str, harness: Harness) -> None:
    def ours(transport: str) -> Variants:
        flags = f"--type {dtype} --transport {transport}"
        return Case(transport, memory=memory).variants(harness, BENCH, flags)

    def torch(backend: str) -> Variants:
        return {
            "": lambda sizes, length: harness.torch.measure(backend, dtype, sizes, length.seconds)
        }

    libraries = {OURS: ours("auto"), OURS_ON_TCP: ours("tcp")}
    run_interleaved(harness, libraries | {TORCH_GLOO: torch("gloo"), NCCL: torch("nccl")})
    harness.record.versions |= harness.torch.versions
