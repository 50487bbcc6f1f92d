"""Trains the model of examples/data_parallel.cc, which $EXAMPLE names, on 1 to 4 ranks."""

import os
import re
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

# Groups of different sizes add the same float32 gradients in different orders.
WEIGHT_TOLERANCE = 1e-4
RELATIVE_LOSS_TOLERANCE = 1e-3


class Outcome(NamedTuple):
    first_loss: float
    last_loss: float
    weights: tuple[float, ...]


def environment(rank: int, ranks: int, directory: str) -> dict[str, str]:
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("GLOO_")}
    return inherited | {
        "RANK": str(rank),
        "WORLD_SIZE": str(ranks),
        "GLOO_ROCM_STORE": f"file://{directory}/store",
        "GLOO_ROCM_TIMEOUT": "60s",
        "GLOO_SOCKET_IFNAME": "lo",
    }


def run_rank(rank: int, ranks: int, directory: str) -> Outcome:
    variables = environment(rank, ranks, directory)
    saved = Path(directory, f"weights{rank}")
    output = subprocess.check_output([os.environ["EXAMPLE"], saved], env=variables, text=True)
    losses = re.fullmatch(rf"rank {rank} of {ranks}: loss (\S+) -> (\S+)\n", output)
    assert losses, output
    return Outcome(float(losses[1]), float(losses[2]), tuple(map(float, saved.read_text().split())))


def train(ranks: int) -> list[Outcome]:
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(ranks) as pool:
        return list(pool.map(lambda rank: run_rank(rank, ranks, directory), range(ranks)))


class DataParallelTest(unittest.TestCase):
    jobs: dict[int, list[Outcome]]

    @classmethod
    def setUpClass(cls) -> None:
        cls.jobs = {ranks: train(ranks) for ranks in (1, 2, 3, 4)}

    def test_the_model_learns(self) -> None:
        # The best linear model of x * y has a mean squared error of about 1/9.
        for first, *_ in self.jobs.values():
            self.assertGreater(first.first_loss, 0.1)
            self.assertLess(first.last_loss, 0.02)

    def test_the_ranks_of_a_job_agree_exactly(self) -> None:
        for outcomes in self.jobs.values():
            self.assertEqual(len(set(outcomes)), 1, outcomes)

    def test_any_number_of_ranks_ends_where_one_rank_does(self) -> None:
        (alone,) = self.jobs[1]
        self.assertEqual(len(alone.weights), (2 + 1) * 8 + (8 + 1))
        for ranks in (2, 3, 4):
            with self.subTest(ranks=ranks):
                shared = self.jobs[ranks][0]
                ratio = shared.last_loss / alone.last_loss
                self.assertAlmostEqual(ratio, 1, delta=RELATIVE_LOSS_TOLERANCE)
                for weight, expected in zip(shared.weights, alone.weights, strict=True):
                    self.assertAlmostEqual(weight, expected, delta=WEIGHT_TOLERANCE)


if __name__ == "__main__":
    unittest.main()
