"""A script for stock Gloo, which never imports gloo_rocm. It prints the class of each backend.

Usage: torchrun gloo_script.py BACKEND, or gloo_script.py BACKEND FILE to spawn two ranks.
"""

import sys
from datetime import timedelta

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh


def check(label, group):
    backend = group._get_backend(torch.device("cpu"))
    backend = getattr(backend, "wrapped_pg", backend)
    dist.all_reduce(data := torch.tensor([dist.get_rank() + 1.0]), group=group)
    assert data.item() == sum(rank + 1 for rank in dist.get_process_group_ranks(group))
    if dist.get_rank() == 0:
        names = dist.get_backend(group), dist.get_backend_config(group)
        # Stock Gloo, which the debugging mode uses too, may have begun a line.
        sys.stdout.write(f"\ngroup {label} {type(backend).__name__} {' '.join(names)}\n")
        sys.stdout.flush()


def train():
    torch.manual_seed(dist.get_rank())
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 1))
    model(torch.full((1, 2), float(dist.get_rank()))).sum().backward()
    assert model.module.weight.grad.tolist() == [[0.5, 0.5]]


def main(rank, backend, file=None):
    where = {"init_method": f"file://{file}", "rank": rank, "world_size": 2} if file else {}
    dist.init_process_group(None if backend == "none" else backend, **where)
    check("world", dist.group.WORLD)
    check("inherited", dist.new_group())
    check("side", side := dist.new_group(backend="gloo"))
    first = dist.new_group([0], backend=dist.Backend.GLOO)
    if dist.get_rank() == 0:
        check("first", first)
    check("mesh", init_device_mesh("cpu", (2, 1)).get_group(0))
    dist.monitored_barrier(side, timeout=timedelta(seconds=60))
    dist.all_gather_object(found := [None, None], dist.get_rank())
    assert found == [0, 1]
    train()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    if len(sys.argv) > 2:
        torch.multiprocessing.spawn(main, tuple(sys.argv[1:]), nprocs=2)
    else:
        main(None, sys.argv[1])
