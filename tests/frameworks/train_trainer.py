"""Hugging Face's Trainer, under torchrun. The program does not know of gloo_rocm."""

from transformers import Trainer, TrainingArguments
from workload import BATCH_SIZE, STEPS, Workload, examples

workload = Workload()
arguments = TrainingArguments(
    use_cpu=True,
    ddp_backend="gloo",
    max_steps=STEPS,
    per_device_train_batch_size=BATCH_SIZE,
    save_strategy="no",
    report_to="none",
    disable_tqdm=True,
)
optimizers = workload.optimizer, None
Trainer(workload.model, arguments, train_dataset=examples(), optimizers=optimizers).train()
workload.report(arguments.process_index)
