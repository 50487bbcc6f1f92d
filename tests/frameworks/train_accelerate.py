"""accelerate, under torchrun. The program does not know of gloo_rocm."""

from accelerate import Accelerator
from workload import Workload, batches

accelerator = Accelerator(cpu=True)
workload = Workload()
model, optimizer, loader = accelerator.prepare(workload.model, workload.optimizer, batches())
for batch in loader:
    optimizer.zero_grad()
    accelerator.backward(model(**batch).loss)
    optimizer.step()
workload.report(accelerator.process_index)
accelerator.end_training()
