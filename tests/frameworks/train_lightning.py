"""Lightning, which starts the second rank itself."""

import lightning
from lightning.pytorch.strategies import DDPStrategy
from workload import RANKS, Workload, batches, uses_name

workload = Workload()


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model = workload.model

    def training_step(self, batch):
        return self.model(**batch).loss

    def configure_optimizers(self):
        return workload.optimizer


strategy = DDPStrategy(process_group_backend="gloo_rocm") if uses_name() else DDPStrategy()
trainer = lightning.Trainer(
    strategy=strategy, accelerator="cpu", devices=RANKS, max_epochs=1, barebones=True
)
trainer.fit(Module(), batches())
workload.report(trainer.global_rank)
