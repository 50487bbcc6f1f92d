"""Kills ranks of examples/elastic.cc, which $ELASTIC names, and starts some of them again."""

import contextlib
import os
import re
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import data_parallel_test as undisturbed

RANKS = 4
# The ranks that are killed, and whether the last of them is started again.
PLANS = ((0,), False), ((3, 0), False), ((0,), True), ((2, 1), True)
PROGRESS = re.compile(r"rank (\d) of (\d): step (\d+), loss (\S+)")


class Finisher(NamedTuple):
    output: str
    status: int
    weights: tuple[float, ...]


class Job(NamedTuple):
    victim_pids: list[int]
    survivors: list[Finisher]
    newcomers: list[Finisher]

    @property
    def finishers(self) -> list[Finisher]:
        return self.survivors + self.newcomers


def train_and_kill(victims: tuple[int, ...], restarts: bool) -> Job:
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:

        def start(rank: int, *flags: str) -> subprocess.Popen[str]:
            process = subprocess.Popen(
                [os.environ["ELASTIC"], *flags, Path(directory, f"weights{rank}")],
                env=undisturbed.environment(rank, RANKS, directory),
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def finish(rank: int, process: subprocess.Popen[str]) -> Finisher:
            output = process.communicate()[0]
            saved = Path(directory, f"weights{rank}")
            weights = saved.read_text().split() if saved.exists() else []
            return Finisher(output, process.returncode, tuple(map(float, weights)))

        ranks = {rank: start(rank) for rank in range(RANKS)}

        # Each dies once it has reported progress in the group that the one before has left.
        victim_pids = []
        for rank in victims:
            group = f" of {len(ranks)}: step"
            victim = ranks.pop(rank)
            next(line for line in victim.stdout if group in line)
            victim.kill()
            victim_pids.append(victim.pid)

        newcomers = [finish(victims[-1], start(victims[-1], "--join"))] if restarts else []
        return Job(victim_pids, [finish(*each) for each in ranks.items()], newcomers)


class ElasticTest(unittest.TestCase):
    jobs: list[Job]

    @classmethod
    def setUpClass(cls) -> None:
        with ThreadPoolExecutor(len(PLANS)) as pool:
            cls.jobs = list(pool.map(lambda plan: train_and_kill(*plan), PLANS))

    def test_the_survivors_name_each_victim(self) -> None:
        for job in self.jobs:
            for survivor in job.survivors:
                for pid in job.victim_pids:
                    self.assertIn(f"pid {pid})", survivor.output)

    def test_all_finish_in_one_group_in_which_the_newcomer_is_last(self) -> None:
        for job in self.jobs:
            for rank, finisher in enumerate(job.finishers):
                self.assertEqual(finisher.status, 0, finisher.output)
                last = PROGRESS.findall(finisher.output)[-1]
                self.assertEqual(last[:3], (str(rank), str(len(job.finishers)), "200"))

    def test_the_loss_falls(self) -> None:
        for job in self.jobs:
            for survivor in job.survivors:
                first, *_, last = PROGRESS.findall(survivor.output)
                self.assertLess(float(last[3]), float(first[3]) / 2)

    def test_all_agree_exactly(self) -> None:
        for job in self.jobs:
            self.assertEqual(len({finisher.weights for finisher in job.finishers}), 1, job)

    def test_no_step_or_sample_is_lost_or_taken_twice(self) -> None:
        (alone,) = undisturbed.train(1)
        for job in self.jobs:
            for weight, expected in zip(job.survivors[0].weights, alone.weights, strict=True):
                self.assertAlmostEqual(weight, expected, delta=undisturbed.WEIGHT_TOLERANCE)


if __name__ == "__main__":
    unittest.main()
