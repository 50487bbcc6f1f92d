"""What every framework trains, and the report that each rank writes afterwards."""

import hashlib
import json
import os
from pathlib import Path

import torch
import torch.distributed as dist
from download import MODEL
from transformers import AutoModelForSequenceClassification, AutoTokenizer

RANKS = 2
STEPS = 3
BATCH_SIZE = 2
SIDE_GROUP_ELEMENTS = 777

QUESTIONS = {
    "how many legs does a spider have": "A spider walks on eight legs.",
    "when does water freeze": "Water turns to ice at zero degrees Celsius.",
    "what do bees make": "Bees produce honey and wax.",
    "which planet is the largest": "Jupiter is larger than all other planets.",
    "what is the capital of Peru": "Lima is the seat of Peru's government.",
    "how long is a marathon": "A marathon covers about 42 kilometres.",
}


def uses_name():
    """Whether this run selects the backend by its name. The other runs leave the default."""
    return os.environ["SELECTION"] == "name"


def digest(tensor):
    return hashlib.sha256(tensor.detach().contiguous().numpy()).hexdigest()


def examples():
    """Each question with its answer and with a wrong answer: one batch for each rank and step."""
    answers = list(QUESTIONS.values())
    encoded = AutoTokenizer.from_pretrained(MODEL)(
        2 * list(QUESTIONS), answers + answers[::-1], padding=True, return_tensors="pt"
    )
    encoded["labels"] = torch.tensor([5.0, -5.0]).repeat_interleave(len(QUESTIONS))
    count = RANKS * STEPS * BATCH_SIZE
    return [{name: rows[index] for name, rows in encoded.items()} for index in range(count)]


def batches(rank=0, ranks=1):
    """Without arguments, it leaves the split between the ranks to the framework."""
    return torch.utils.data.DataLoader(examples()[rank::ranks], batch_size=BATCH_SIZE)


def thread_names():
    for task in Path("/proc/self/task").iterdir():
        try:
            yield (task / "comm").read_text().strip()
        except (FileNotFoundError, ProcessLookupError):  # The thread has ended.
            continue


class Workload:
    def __init__(self):
        torch.manual_seed(0)
        self.model = AutoModelForSequenceClassification.from_pretrained(MODEL).train()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=1e-4)
        self.pretrained = self.weights()
        self.inputs = []
        self.model.get_input_embeddings().register_forward_pre_hook(
            lambda _, arguments: self.inputs.append(digest(arguments[0]))
        )

    def weights(self):
        return {name: digest(weight) for name, weight in self.model.named_parameters()}

    def report(self, rank):
        side_sum = None
        if dist.is_initialized():
            # Frameworks and their plug-ins make such groups for work on the CPU.
            side_group = dist.new_group(backend=None if uses_name() else "gloo")
            values = torch.full((SIDE_GROUP_ELEMENTS,), rank + 1, dtype=torch.float64)
            dist.all_reduce(values, group=side_group)
            side_sum = values.unique().tolist()
        report = {
            "pid": os.getpid(),
            "threads": list(thread_names()),
            "side_sum": side_sum,
            "inputs": self.inputs,
            "elements": self.model.num_parameters(),
            "pretrained": self.pretrained,
            "weights": self.weights(),
        }
        Path(os.environ["REPORTS"], f"{rank}.json").write_text(json.dumps(report))
