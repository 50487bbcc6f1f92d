"""The backend in a Python process: signals, forked children, and the interpreter's exit."""

import os
import signal
import threading
import time

import torch
import torch.distributed as dist
from ranks import (
    TIMEOUT_SECONDS,
    RankTest,
    end_program,
    eventually,
    fork,
    needs_gpu,
    needs_torch,
    on_ranks,
    signal_soon,
    status_of,
)

LARGE = 3_000_000

# Makes a file, and pauses, when the interpreter is already clearing its modules.
LINGERING = """
import os, sys, time
class Lingering:
    def __del__(self, make=os.mknod, sleep=time.sleep):
        make({!r})
        sleep(0.5)
sys.modules["lingering"] = Lingering()
"""


class Signals(RankTest):
    @on_ranks(2)
    def test_ctrl_c_interrupts_each_kind_of_wait_and_the_calls_go_on(self):
        data, message = self.full(1, 1), self.full(1, self.rank)
        if self.rank == 1:
            self.await_event("interrupted")
            dist.all_reduce(data)
            dist.all_reduce(data)
            dist.send(message, 0)
            dist.recv(message, 0)
            return
        for wait in (
            lambda: dist.all_reduce(data),
            lambda: dist.all_reduce(data, async_op=True).wait(),
            lambda: dist.recv(message, 1),
        ):
            with self.assertRaises(KeyboardInterrupt):
                signal_soon()
                wait()
        self.announce("interrupted")
        self.assertTrue(eventually(lambda: (data.item(), message.item()) == (4, 1)))
        dist.send(message, 1)

    @on_ranks(2)
    def test_a_handler_that_raises_nothing_runs_while_the_call_waits(self):
        if self.rank == 0:
            signal.signal(signal.SIGALRM, lambda *_: self.announce("handled"))
            signal.setitimer(signal.ITIMER_REAL, 0.1)
        else:
            self.await_event("handled")
        dist.all_reduce(data := self.full(1, 1))
        self.assertEqual(data.item(), 2)

    @on_ranks(2)
    def test_destroying_after_ctrl_c_does_not_wait_for_the_call(self):
        if self.rank == 1:
            self.await_event("destroyed")
            return
        with self.assertRaises(KeyboardInterrupt):
            signal_soon()
            dist.barrier()
        start = time.monotonic()
        dist.destroy_process_group()
        self.assertLess(time.monotonic() - start, 20)
        self.announce("destroyed")

    @on_ranks(2)
    def test_a_handler_may_destroy_the_group_whose_call_it_has_interrupted(self):
        if self.rank == 1:
            self.await_event("destroyed")
            return
        signal_soon(signal.SIGTERM, lambda *_: dist.destroy_process_group())
        with self.assertRaisesRegex(dist.DistBackendError, "a call was given up"):
            dist.barrier()
        self.announce("destroyed")

    @needs_torch("2.10")
    @on_ranks(3)
    def test_destroying_after_ctrl_c_does_not_wait_for_a_shrink(self):
        if self.rank == 0:
            with self.assertRaises(KeyboardInterrupt):
                signal_soon()
                dist.shrink_group([2])
            start = time.monotonic()
            dist.destroy_process_group()
            self.assertLess(time.monotonic() - start, 20)
            self.announce("destroyed")
        self.await_event("destroyed")

    @on_ranks(2, joins=False)
    def test_ctrl_c_interrupts_the_start(self):
        # Each waits in a group of its own.
        os.mkdir(directory := f"{self.directory}/{self.rank}")
        self.directory = directory
        with self.assertRaises(KeyboardInterrupt):
            signal_soon()
            self.join()
        end_program()


class Children(RankTest):
    @on_ranks(2)
    def test_data_loader_workers_come_and_go_while_calls_are_pending(self):
        pending = dist.irecv(last := self.full(1, 0), 1 - self.rank)
        loader = torch.utils.data.DataLoader(
            torch.arange(8.0), batch_size=2, num_workers=2, multiprocessing_context="fork"
        )
        for _ in range(2):
            total = 0
            for batch in loader:
                dist.all_reduce(batch)
                total += batch.sum().item()
            self.assertEqual(total, 56)
        dist.send(self.full(1, 7), 1 - self.rank)
        pending.wait()
        self.assertEqual(last.item(), 7)

    @on_ranks(2)
    def test_a_forked_child_is_refused_the_group_and_exits_without_disturbing_it(self):
        pending = dist.irecv(self.full(1, 0), 1 - self.rank)
        if (child := os.fork()) == 0:
            for use in (dist.barrier, pending.wait):
                with self.assertRaisesRegex(dist.DistBackendError, "a forked child cannot use"):
                    use()
            dist.destroy_process_group()
            end_program()
        self.assertEqual(os.waitpid(child, 0)[1], 0)
        dist.send(self.full(1, 1), 1 - self.rank)
        pending.wait()

    @needs_gpu
    @on_ranks(2)
    def test_a_group_of_cpu_tensors_leaves_the_gpu_to_a_forked_child(self):
        dist.all_reduce(self.full(1, 1))
        child = fork(lambda: int(torch.ones(7, device="cuda").sum()))
        self.assertEqual(status_of(child, time.monotonic() + TIMEOUT_SECONDS / 2), 7)


class ExitOnCpu(RankTest):
    def tearDown(self):
        self.assertEqual(self.output, "")

    @on_ranks(2)
    def test_pending_calls_end_though_the_group_is_not_destroyed(self):
        dist.new_group()
        data = self.full(LARGE, self.rank + 1)
        if self.rank == 0:
            dist.irecv(self.full(1, 0), 1, tag=9)
            dist.isend(data.clone(), 1)
            work = dist.all_reduce(data[::2], async_op=True)
            work.get_future().then(lambda _: self.announce("called back"))
            self.announce("leaving")
        else:
            self.await_event("leaving")
            dist.all_reduce(total := data[::2].clone())
            dist.recv(data, 0)
            self.assert_same([total, data], [self.full(LARGE // 2, 3), self.full(LARGE, 1)])
            self.await_event("called back")
        end_program()

    def start_daemon(self, call):
        threading.Thread(target=call, daemon=True).start()
        time.sleep(0.5)  # Nothing shows when it has begun to wait.

    @on_ranks(2)
    def test_the_call_of_a_daemon_thread_does_not_hold_up_the_exit(self):
        if self.rank == 0:
            kept, data = dist.new_group(), self.full(1, 1)
            self.start_daemon(lambda: dist.all_reduce(data, group=kept))
            self.start_daemon(dist.all_reduce(self.full(1, 1), async_op=True).wait)
        else:
            with self.assertRaises(dist.DistNetworkError):
                dist.recv(self.full(1, 1), 0, dist.new_group())
        end_program()

    @on_ranks(2)
    def test_the_call_of_a_daemon_thread_may_end_while_the_interpreter_shuts_down(self):
        data = self.full(1, 1)  # On a GPU, the first tensor takes seconds.
        if self.rank == 0:
            self.start_daemon(lambda: dist.recv(data, 1))
            end_program(LINGERING.format(f"{self.directory}/leaving"))
        self.await_event("leaving")
        dist.send(data, 0)
        end_program()

    @on_ranks(2, statuses=[1, 0])
    def test_an_uncaught_exception_does_not_wait_for_pending_calls(self):
        if self.rank == 0:
            dist.all_reduce(self.full(1, 1), async_op=True)
            end_program("import sys; sys.excepthook = lambda *_: None; raise ValueError")
        with self.assertRaisesRegex(
            dist.DistNetworkError, "its process is exiting on an exception"
        ):
            dist.recv(self.full(1, 1), 0)
        end_program()


@needs_gpu
class BlockingExitOnGpu(ExitOnCpu):
    device = "cuda"
    blocking_wait = True
