"""Ray Train, on a cluster that the program starts."""

from pathlib import Path

import ray
from ray.train import RunConfig, ScalingConfig, get_context
from ray.train.torch import TorchConfig, TorchTrainer, prepare_model
from workload import RANKS, Workload, batches, uses_name


def train():
    rank = get_context().get_world_rank()
    workload = Workload()
    model = prepare_model(workload.model)
    for batch in batches(rank, RANKS):
        workload.optimizer.zero_grad()
        model(**batch).loss.backward()
        workload.optimizer.step()
    workload.report(rank)


# Without this file, Ray queries the clouds' metadata addresses even if usage statistics are off.
with open(Path.home() / "ray_bootstrap_config.yaml", "x") as file:
    file.write("{}")

ray.init("local", num_cpus=RANKS, include_dashboard=False, object_store_memory=100_000_000)
TorchTrainer(
    train,
    torch_config=TorchConfig(backend="gloo_rocm") if uses_name() else TorchConfig(),
    scaling_config=ScalingConfig(num_workers=RANKS),
    run_config=RunConfig(storage_path=str(Path.cwd())),
).fit()
ray.shutdown()
