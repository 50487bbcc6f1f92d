"""A process group's statistics and status, from Python and from gloo-rocm-bench."""

import ctypes
import json
import os
import subprocess
import sys
import time
import unittest
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist
from gloo_rocm.torch import statistics, status
from ranks import QueuedTest, RankTest, eventually, needs_gpu, on_ranks

BENCH = Path(os.environ.get("BENCH", Path(__file__).parents[2] / "build-release/gloo-rocm-bench"))
IS_ALONE = "GLOO_ROCM_TEST_IS_IN_SANDBOX"


class Late:
    @on_ranks(3)
    def test_a_rank_that_is_late_at_every_step_is_the_straggler(self):
        data, is_named = self.full(1000, 0), torch.zeros(1)
        for _ in range(50):
            for _ in range(10):
                time.sleep(0.02 if self.rank == 1 else 0)
                dist.all_reduce(data)
                data.cpu()
            dist.all_reduce(is_named.fill_(list(status().stragglers) == [1]), dist.ReduceOp.MIN)
            if is_named:
                break
        self.assertTrue(is_named)
        if self.rank != 1:
            self.assertGreater(statistics().waited, 0.1)

    @on_ranks(3)
    def test_a_rank_that_has_not_come_is_named_with_its_global_rank(self):
        group = dist.new_group([1, 2])
        if self.rank == 0:
            return
        data = self.full(6, 1)
        dist.all_reduce(data, group=group)
        if self.rank == 2:
            self.assertTrue(eventually(lambda: status(group).findings))
            found = status(group, timeout=timedelta(minutes=1))
            self.assertRegex(found.findings[0], r"^late rank: rank 1 \(global rank 2, ")
            waiting = found.ranks[0]
            self.assertEqual((waiting.state, waiting.global_rank), ("answered", 1))
            self.assertRegex(waiting.call, r"allreduce #\d+ \(float32 x 6")
            self.assertEqual(waiting.awaited, [1])
            self.assertGreater(waiting.statistics.waited_for[1], 0.9)
        dist.all_reduce(data, group=group)
        self.assert_same(data, self.full(6, 4))

    @on_ranks(2)
    def test_a_sender_that_has_not_come_is_named(self):
        data = self.full(6, self.rank)
        if self.rank == 1:
            self.assertTrue(eventually(lambda: status().findings))
            self.assertRegex(status().findings[0], r"^late rank: rank 1 ")
        (dist.send if self.rank else dist.recv)(data, 1 - self.rank)
        self.assert_same(data, self.full(6, 1))


class LateOnCpu(Late, RankTest):
    pass


@needs_gpu
class LateOnGpu(Late, QueuedTest):
    pass


class Counts(RankTest):
    @on_ranks(2)
    def test_calls_and_bytes_are_counted_for_each_group(self):
        group = dist.new_group()
        world, before = statistics(), statistics(group)
        dist.all_reduce(torch.ones(10), group=group)
        (dist.recv if self.rank else dist.send)(torch.ones(3), 1 - self.rank, group=group)
        counts = statistics(group)
        self.assertEqual(counts.collectives - before.collectives, 1)
        self.assertEqual(counts.collective_bytes - before.collective_bytes, 40)
        self.assertEqual(
            (counts.sends, counts.sent_bytes, counts.receives, counts.received_bytes),
            (0, 0, 1, 12) if self.rank else (1, 12, 0, 0),
        )
        self.assertEqual(statistics(), world)

    @on_ranks(2)
    def test_what_is_no_group_of_ours_is_refused(self):
        first = dist.new_group([0])
        if self.rank == 1:
            with self.assertRaisesRegex(ValueError, "no such group"):
                statistics(first)
        with self.assertRaisesRegex(Exception, "timeout must be positive"):
            status(timeout=timedelta(0))
        dist.barrier()
        dist.destroy_process_group()
        with self.assertRaisesRegex(ValueError, "not been initialized"):
            status()


@unittest.skipUnless(BENCH.exists(), f"{BENCH} is not built")
class Command(RankTest):
    def test_status_names_a_rank_that_hangs_with_the_gil(self):
        if os.environ.get(IS_ALONE):
            return self.hang_and_ask()
        # In a network namespace of its own, the command finds no other job.
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        unshare += ["sh", "-c", 'PATH=$PATH:/usr/sbin ip link set lo up && exec "$@"', "sh"]
        if subprocess.run([*unshare, "true"], check=False, capture_output=True).returncode:
            self.skipTest("needs a network namespace")
        again = [sys.executable, "-B", __file__, "Command"]
        environment = os.environ | {IS_ALONE: "1"}
        ran = subprocess.run([*unshare, *again], env=environment, check=False, capture_output=True)
        self.assertEqual(ran.returncode, 0, ran.stderr.decode())

    def ask(self):
        output = subprocess.run([BENCH, "--status", "--json"], check=True, capture_output=True)
        return json.loads(output.stdout)["groups"][0]

    @on_ranks(3)
    def hang_and_ask(self):
        dist.barrier()
        pipe = f"{self.directory}/pipe"
        if self.rank == 1:
            os.mkfifo(pipe)
            ctypes.PyDLL(None).open(pipe.encode(), os.O_RDONLY)  # PyDLL keeps the GIL.
        work = dist.all_reduce(data := torch.ones(5), async_op=True)
        if self.rank == 0:
            self.assertTrue(eventually(lambda: self.ask()["findings"]))
            group = self.ask()
            self.assertRegex(group["findings"][0], r"^late rank: rank 1 .* was barrier #\d")
            self.assertRegex(group["ranks"][2]["call"], r"^allreduce #\d \(float32 x 5, sum")
            Path(pipe).write_text("")
        work.wait()
        self.assert_same(data, self.full(5, 3))


if __name__ == "__main__":
    unittest.main()
