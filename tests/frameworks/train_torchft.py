"""torchft, under torchrun. Each rank is a replica, and rank 0 also has the lighthouse."""

import os

import torch.distributed as dist
import torchft
from torchft.coordination import LighthouseServer
from workload import RANKS, Workload, batches, uses_name

LIGHTHOUSE = "127.0.0.1:29510"

replica = int(os.environ["RANK"])
lighthouse = LighthouseServer(bind=LIGHTHOUSE, min_replicas=RANKS) if replica == 0 else None
store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)

if uses_name():
    from gloo_rocm.torchft import ProcessGroupGlooRocm

    group = ProcessGroupGlooRocm()
else:
    group = torchft.ProcessGroupGloo()

workload = Workload()
manager = torchft.Manager(
    pg=group,
    load_state_dict=workload.model.load_state_dict,
    state_dict=workload.model.state_dict,
    min_replica_size=RANKS,
    init_sync=False,
    replica_id=f"replica{replica}",
    rank=0,
    world_size=1,
    store_addr=store.host,
    store_port=store.port,
    lighthouse_addr=f"http://{LIGHTHOUSE}",
)
model = torchft.DistributedDataParallel(manager, workload.model)
optimizer = torchft.Optimizer(manager, workload.optimizer)
for batch in batches(replica, RANKS):
    optimizer.zero_grad()
    model(**batch).loss.backward()
    optimizer.step()
workload.report(replica)
manager.shutdown()
