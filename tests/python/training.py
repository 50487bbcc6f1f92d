"""For torchrun: trains a small transformer in every parallel way, and compares with one process.

Each rank works out the single-process run for itself. It prints how far each parallel run is from
that, relative to how far the training has moved the parameters.
"""

import copy
import functools
import sys

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from ranks import BACKEND
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.checkpoint.state_dict import get_model_state_dict, set_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

WORDS, WIDTH, HEADS, LENGTH, BATCH, STEPS, RATE = 50, 32, 4, 8, 8, 5, 0.5
TOLERANCES = {torch.float32: 1e-4, torch.bfloat16: 0.1}
COMPRESSED = 1e-2
DEVICE = torch.device(sys.argv[1], 0) if sys.argv[1] == "cuda" else torch.device("cpu")


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(WIDTH) for _ in range(2))
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))
        self.up, self.down = nn.Linear(WIDTH, 2 * WIDTH), nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, x):
        normed = self.norms[0](x)
        heads = [
            layer(normed).unflatten(-1, (-1, WIDTH // HEADS)).transpose(1, 2)
            for layer in (self.query, self.key, self.value)
        ]
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        x = x + self.out(attended.transpose(1, 2).flatten(2))
        return x + self.down(nn.functional.gelu(self.up(self.norms[1](x))))


def transformer(dtype=torch.float32, seed=0):
    torch.manual_seed(seed)
    layers = nn.Embedding(WORDS, WIDTH), Block(), Block(), nn.Linear(WIDTH, WORDS)
    return nn.Sequential(*layers).to(DEVICE, dtype)


def loss_of(logits, targets):
    return nn.functional.cross_entropy(logits.float().flatten(0, 1), targets.flatten())


def train(model, share=0, shares=1, backward=None, make_optimizer=torch.optim.SGD, rate=RATE):
    optimizer = make_optimizer(model.parameters(), lr=rate, foreach=False)
    for step in range(STEPS):
        text = torch.randint(
            WORDS, (BATCH, LENGTH + 1), generator=torch.Generator().manual_seed(step)
        )
        text = text.chunk(shares)[share].to(DEVICE)
        inputs, targets = text[:, :-1].contiguous(), text[:, 1:].contiguous()
        optimizer.zero_grad()
        backward(inputs, targets) if backward else loss_of(model(inputs), targets).backward()
        optimizer.step()
    return model


def flatten(model):
    whole = [p.full_tensor() if isinstance(p, DTensor) else p for p in model.parameters()]
    return torch.cat([each.detach().double().flatten() for each in whole])


@functools.cache
def single_process(dtype):
    return train(transformer(dtype))


def compare(name, model, dtype=torch.float32, layers=slice(None), tolerance=None):
    expected = flatten(single_process(dtype)[layers])
    travelled = (expected - flatten(transformer(dtype)[layers])).norm()
    error = ((flatten(model) - expected).norm() / travelled).item()
    if not error <= (tolerance or TOLERANCES[dtype]):
        sys.exit(f"{name} in {dtype} is {error:.1e} from one process on rank {dist.get_rank()}")
    if dist.get_rank() == 0:
        print(f"{name} in {dtype} matches: {error:.1e}", flush=True)


def shard(model, mesh):
    for module in (model[1], model[2], model):
        fully_shard(module, mesh=mesh)
    return model


def split_blocks(model, mesh):
    plan = {name: ColwiseParallel() for name in ("query", "key", "value", "up")}
    plan |= {name: RowwiseParallel() for name in ("out", "down")}
    for block in model[1:3]:
        parallelize_module(block, mesh, plan)
    return model


def replicate(dtype=torch.float32, sparse=False, **options):
    """The ranks start apart, and have several buckets."""
    model = transformer(dtype, dist.get_rank())
    model[0].sparse = sparse
    return nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.02, **options)


def data_parallel(mesh, rank, size):
    for dtype in TOLERANCES:
        compare("DDP", train(replicate(dtype), rank, size), dtype)
        compare("FSDP2", train(shard(transformer(dtype), mesh), rank, size), dtype)

    model = shard(transformer(), mesh)
    for module in (model[1], model[2], model):
        module.set_gradient_divide_factor(4 * size)
    compare("FSDP2 with a divide factor", train(model, rank, size, rate=4 * RATE))


def kinds_of_ddp(rank, size):
    for option in ("sparse",) * (BACKEND != "nccl") + ("static_graph", "find_unused_parameters"):
        compare(f"DDP with {option}", train(replicate(**{option: True}), rank, size))

    zero = functools.partial(ZeroRedundancyOptimizer, optimizer_class=torch.optim.SGD)
    compare("DDP with ZeRO", train(replicate(), rank, size, make_optimizer=zero))

    with (model := replicate()).join(divide_by_initial_world_size=False):
        if rank == 0:
            train(model)
    compare("DDP with idle ranks", model)


def compressed_ddp(rank, size):
    (model := replicate()).register_comm_hook(None, default_hooks.fp16_compress_hook)
    compare("DDP with float16 gradients", train(model, rank, size), tolerance=COMPRESSED)

    # At full rank it loses nothing.
    state = powerSGD_hook.PowerSGDState(
        None, matrix_approximation_rank=WIDTH, start_powerSGD_iter=2, min_compression_rate=0
    )
    (model := replicate()).register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    compare("DDP with PowerSGD", train(model, rank, size), tolerance=COMPRESSED)


def pipeline(rank, size):
    layers = slice(4 * rank // size, 4 * (rank + 1) // size)
    part = transformer()[layers]
    schedule = Schedule1F1B(PipelineStage(part, rank, size, DEVICE), 4, loss_fn=loss_of)

    def backward(inputs, targets):
        schedule.step(*[inputs] * (rank == 0), target=targets if rank == size - 1 else None)

    compare("Pipelining", train(part, backward=backward), layers=layers)


def save_and_load(mesh, directory):
    """From one way of sharding to another."""
    saved = get_model_state_dict(shard(copy.deepcopy(single_process(torch.float32)), mesh))
    checkpoint.async_save(saved, checkpoint_id=directory).result()
    model = split_blocks(transformer(seed=1), mesh)
    checkpoint.load(loaded := get_model_state_dict(model), checkpoint_id=directory)
    set_model_state_dict(model, loaded)
    compare("A checkpoint", model)


def main():
    bound = DEVICE if DEVICE.type == "cuda" else None
    if bound:
        torch.cuda.set_device(bound)
    dist.init_process_group(BACKEND, device_id=bound)
    rank, size = dist.get_rank(), dist.get_world_size()
    mesh = init_device_mesh(DEVICE.type, (size,))
    data_parallel(mesh, rank, size)
    kinds_of_ddp(rank, size)
    compressed_ddp(rank, size)
    compare("Tensor parallelism", train(split_blocks(transformer(), mesh)))
    grid = init_device_mesh(DEVICE.type, (size // 2, 2), mesh_dim_names=("data", "tensor"))
    model = shard(split_blocks(transformer(), grid["tensor"]), grid["data"])
    compare("FSDP2 with tensor parallelism", train(model, rank // 2, size // 2))
    if torch.__version__ >= "2.10":
        pipeline(rank, size)
    if BACKEND != "nccl":  # It takes neither sparse tensors nor those of the CPU.
        save_and_load(mesh, sys.argv[2])
    # The group is left for the exit to deal with.


if __name__ == "__main__":
    main()
