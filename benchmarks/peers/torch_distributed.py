"""One of two ranks that time allreduces of torch.distributed: <store URL> <rank> <cpu or cuda>

Each line of input is a request in JSON, and gets a line of output. As in gloo-rocm-bench, a call
ends when its result is complete, and the time is the greater of the ranks' medians.
"""

import functools
import json
import os
import statistics
import sys
import time

try:
    import torch
    import torch.distributed as dist
except ImportError as error:
    print(f"{sys.executable} has no PyTorch ({error}); see --python", file=sys.stderr)
    sys.exit(2)

# Each call doubles the data, which stays exact in half and in bfloat16.
CALLS_PER_FILL = 4


def greatest(value: float) -> float:
    tensor = torch.tensor(value, dtype=torch.float64)
    dist.all_reduce(tensor, dist.ReduceOp.MAX)
    return float(tensor)


def allreduce(data: torch.Tensor, group: dist.ProcessGroup) -> float:
    """Returns the seconds that it took."""
    start = time.perf_counter()
    dist.all_reduce(data, group=group)
    if data.is_cuda:
        torch.cuda.synchronize()
    return time.perf_counter() - start


@functools.cache
def group_of(backend: str, device: str) -> dist.ProcessGroup:
    group = dist.new_group(backend=backend)
    allreduce(torch.ones(1, device=device), group)
    return group


def measure(group: dist.ProcessGroup, pattern: torch.Tensor, seconds: float) -> float:
    """Rank r contributes r + 1 times the pattern."""
    times: list[float] = []
    start = time.perf_counter()
    while not times or greatest(time.perf_counter() - start) < seconds:
        data = pattern * (dist.get_rank() + 1)
        # Reading an element waits for the GPU, and then the ranks wait for each other.
        greatest(float(data[-1]))
        times += [allreduce(data, group) for _ in range(CALLS_PER_FILL)]
        is_wrong = not torch.equal(data, pattern * (3 << (CALLS_PER_FILL - 1)))
        if greatest(is_wrong):
            sys.exit("the result is wrong")
    # The lower median leaves out the first call, which may have to allocate.
    return 1e6 * greatest(statistics.median_low(times))


def main() -> None:
    store, rank, device = sys.argv[1:]
    # The libraries print to standard output too.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    if device == "cuda":
        if not torch.cuda.is_available():
            print(f"PyTorch {torch.__version__} sees no GPU", file=sys.stderr)
            sys.exit(2)
        torch.cuda.set_device(int(rank) % torch.cuda.device_count())
    dist.init_process_group("gloo", init_method=store, rank=int(rank), world_size=2)
    versions = {"PyTorch": str(torch.__version__)}
    for request in map(json.loads, sys.stdin):
        group = group_of(request["backend"], device)
        if request["backend"] == "nccl":
            versions["NCCL"] = ".".join(map(str, torch.cuda.nccl.version()))
        dtype = getattr(torch, request["dtype"])
        times = []
        for size in request["sizes"]:
            indices = torch.arange(size // dtype.itemsize, dtype=torch.int32, device=device)
            times.append(measure(group, (indices % 7 + 1).to(dtype), request["seconds"]))
        if rank == "0":
            print(
                json.dumps({"microseconds": times, "versions": versions}), file=answers, flush=True
            )


if __name__ == "__main__":
    main()
