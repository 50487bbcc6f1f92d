"""DeepSpeed with ZeRO stage 2, under torchrun."""

import deepspeed
from workload import BATCH_SIZE, RANKS, Workload, batches, uses_name

if uses_name():
    deepspeed.init_distributed(dist_backend="gloo_rocm")
workload = Workload()
config = {
    "train_micro_batch_size_per_gpu": BATCH_SIZE,
    "zero_optimization": {"stage": 2, "reduce_bucket_size": 20_000_000},
    "zero_allow_untested_optimizer": True,
}
engine, *_ = deepspeed.initialize(model=workload.model, optimizer=workload.optimizer, config=config)
for batch in batches(engine.global_rank, RANKS):
    engine.backward(engine(**batch).loss)
    engine.step()
workload.report(engine.global_rank)
