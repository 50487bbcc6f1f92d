"""A queued call fails after it has returned. The error must still reach the program."""

import os
import signal
import time
from datetime import timedelta

import torch
import torch.distributed as dist
from ranks import QueuedTest, end_program, needs_gpu, on_ranks, signal_soon, slowly
from torch.distributed.distributed_c10d import _abort_process_group

DEATH = r"allreduce #2 \(float32 x 8, sum.*\) failed on rank \d: rank 1 \(.*died"


@needs_gpu
class Failures(QueuedTest):
    def lose_rank_1(self):
        """Returns a call that has failed without anyone being told, and its output."""
        if self.rank == 1:
            for rank in {*range(self.size)} - {1}:
                self.await_event(f"queued {rank}")
            os.kill(os.getpid(), signal.SIGKILL)
        work = dist.all_reduce(data := self.full(8, 1), async_op=True)
        work.wait()
        self.announce(f"queued {self.rank}")
        self.assertTrue(data.isnan().all())
        return work, data

    @on_ranks(3, statuses=[0, -signal.SIGKILL, 0])
    def test_every_later_use_reports_a_death_and_the_survivors_can_shrink(self):
        work, data = self.lose_rank_1()
        backend = dist.group.WORLD._get_backend(torch.device("cuda"))
        self.assertEqual(backend.get_error().name, "REMOTE_ERROR")
        for use in (
            work.wait,
            work.is_completed,
            work.result,
            work.get_future().wait,
            lambda: dist.all_reduce(data),
            lambda: dist.isend(data, 2 - self.rank),
            dist.barrier,
        ):
            with self.assertRaisesRegex(dist.DistNetworkError, "rank 1 \\(.*died"):
                use()
        with self.assertRaisesRegex(dist.DistNetworkError, DEATH):
            work.wait()
        if torch.__version__ >= "2.10":  # The first release that can shrink a group
            dist.all_reduce(data.fill_(self.rank + 1), group=dist.shrink_group([1]))
            self.assert_same(data, self.full(8, 4))

    @on_ranks(2, statuses=[0, -signal.SIGKILL])
    def test_destroying_raises_an_error_that_the_program_has_not_seen(self):
        work, _ = self.lose_rank_1()
        for use in (dist.destroy_process_group, work.wait):
            with self.assertRaisesRegex(dist.DistNetworkError, DEATH):
                use()
        dist.destroy_process_group()
        end_program()

    @on_ranks(2, statuses=[1, -signal.SIGKILL])
    def exit_after_a_failure(self):
        self.lose_rank_1()
        end_program()

    def test_the_exit_fails_on_an_error_that_the_program_has_not_seen(self):
        self.exit_after_a_failure()
        self.assertRegex(self.output, f"^gloo_rocm peer error: {DEATH}")

    @on_ranks(2, statuses=[0, -signal.SIGKILL])
    def test_the_exit_does_not_fail_on_an_error_that_the_program_has_handled(self):
        work, _ = self.lose_rank_1()
        with self.assertRaises(dist.DistNetworkError):
            work.wait()
        end_program()

    @on_ranks(2)
    def test_a_timeout_names_the_late_rank(self):
        if self.rank == 1:
            self.await_event("named")
            _abort_process_group()
            return
        dist.group.WORLD.set_timeout(timedelta(seconds=0.3))
        dist.all_reduce(data := self.full(4, 1))
        self.assertTrue(data.isnan().all())
        with self.assertRaisesRegex(dist.DistBackendError, r"timeout.*rank 1 \(.*has not entered"):
            dist.all_reduce(data)
        self.announce("named")

    @on_ranks(2)
    def test_a_disagreement_shows_both_calls(self):
        with self.assertRaisesRegex(dist.DistBackendError, "mismatch error.* x [34].* x [34]"):
            dist.all_reduce(self.full(3 + self.rank, 1), async_op=True).wait(timedelta(seconds=30))

    @on_ranks(2)
    def test_a_first_collective_may_not_mix_gpu_and_cpu_tensors(self):
        group = dist.new_group()
        with self.assertRaisesRegex(dist.DistBackendError, "ranks disagree"):
            dist.all_reduce(torch.ones(5, device=["cuda", "cpu"][self.rank]), group=group)

    @on_ranks(2)
    def test_a_failed_replay_gives_nan_and_fails_the_next_call(self):
        data = self.full(4, 1)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            dist.all_reduce(data)
        graph.replay()
        self.assertEqual(data.tolist(), [2] * 4)
        self.announce(f"replayed {self.rank}")
        if self.rank == 1:
            self.await_event("replayed 0")
            _abort_process_group()
            return
        graph.replay()
        self.assertTrue(data.isnan().all())
        with self.assertRaisesRegex(dist.DistNetworkError, "rank 1.*abort"):
            dist.all_reduce(data)

    @on_ranks(2)
    def test_abort_frees_the_streams(self):
        if self.rank == 0:
            message, data = self.full(4, 1), self.full(4, 1)
            works = [dist.irecv(message, 1), dist.all_reduce(data, async_op=True)]
            _abort_process_group()
            torch.cuda.synchronize()
            self.assertTrue(message.isnan().all() and data.isnan().all())
            for work in works:
                with self.assertRaisesRegex(dist.DistBackendError, "abort error"):
                    work.wait()
            self.announce("aborted")
        else:
            self.await_event("aborted")
            with self.assertRaisesRegex(dist.DistNetworkError, "rank 0.*abort"):
                dist.barrier()


@needs_gpu
class Leaving(QueuedTest):
    def tearDown(self):
        self.assertEqual(self.output, "")

    @on_ranks(2)
    def test_queued_calls_end_though_the_group_is_not_destroyed(self):
        data, unused = self.full(1_000_000, 0), self.full(1, 0)
        if self.rank == 0:
            dist.all_reduce(slowly(data, 1), async_op=True).wait()
            dist.isend(data, 1)
            dist.irecv(unused, 1)
            self.announce("leaving")
        else:
            self.await_event("leaving")
            dist.all_reduce(data)
            dist.recv(received := self.full(1_000_000, 0), 0)
            self.assert_same([data, received], [self.full(1_000_000, 1)] * 2)
        end_program()

    @on_ranks(2, statuses=[1, 0])
    def test_an_uncaught_exception_does_not_wait_for_queued_calls(self):
        if self.rank == 0:
            dist.all_reduce(self.full(1, 1))
            end_program("import sys; sys.excepthook = lambda *_: None; raise ValueError")
        with self.assertRaisesRegex(dist.DistNetworkError, "is exiting on an exception"):
            dist.recv(torch.ones(1), 0)
        end_program()

    @on_ranks(2)
    def test_destroying_after_ctrl_c_does_not_wait_for_a_queued_call(self):
        if self.rank == 1:
            with self.assertRaisesRegex(dist.DistNetworkError, "a call was given up"):
                dist.recv(torch.ones(1), 0)
            return
        work = dist.all_reduce(self.full(1, 1), async_op=True)
        with self.assertRaises(KeyboardInterrupt):
            signal_soon()
            work.wait(timedelta(seconds=60))
        start = time.monotonic()
        dist.destroy_process_group()
        self.assertLess(time.monotonic() - start, 20)
