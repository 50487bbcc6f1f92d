"""Reduction kernels, and allreduces of device buffers."""

import re

from .cpu import Case
from .lab import BENCH, Lab
from .processes import RunError, UnavailableError, run
from .turns import OURS, Variants, take_turns

OURS_ON_TCP = f"{OURS}, TCP"
TORCH_GLOO = "PyTorch's gloo"
NCCL = "NCCL, sockets"


def require_gpu(lab: Lab) -> None:
    info = run([lab.program(BENCH), "--info"], lab.limit)
    gpu = re.search(r"^GPU 0\W+(.+)", info, re.MULTILINE)
    if not gpu:
        raise UnavailableError("there is no GPU, or the library was not built for one")
    lab.record.versions["GPU"] = gpu[1]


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


def kernels(lab: Lab) -> None:
    require_gpu(lab)
    lab.record.method = "median of launches that take turns with the copy"
    table = run([lab.program("gloo-rocm-kernel-bench")], lab.limit)
    for series, share in kernel_shares(table).items():
        lab.record.add(series, lab.sizes[0], share)


def allreduce(dtype: str, lab: Lab) -> None:
    require_gpu(lab)
    against_torch(dtype, "device", lab)


def against_torch(dtype: str, memory: str, lab: Lab) -> None:
    def ours(transport: str) -> Variants:
        flags = f"--type {dtype} --transport {transport}"
        return Case(transport, memory=memory).variants(lab, BENCH, flags)

    def torch(backend: str) -> Variants:
        return {"": lambda sizes, effort: lab.torch.measure(backend, dtype, sizes, effort.seconds)}

    libraries = {OURS: ours("auto"), OURS_ON_TCP: ours("tcp")}
    take_turns(lab, libraries | {TORCH_GLOO: torch("gloo"), NCCL: torch("nccl")})
    lab.record.versions |= lab.torch.versions
