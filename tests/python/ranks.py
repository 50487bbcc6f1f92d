"""Runs a test's body on every rank of a group of forked processes, which saves importing torch."""

import ctypes
import faulthandler
import functools
import os
import shutil
import signal
import sys
import tempfile
import threading
import time
import traceback
import unittest
import warnings
from datetime import timedelta

import torch
import torch.distributed as dist

# The tests in rccl/ choose "nccl", and need no package of ours.
BACKEND = os.environ.get("GLOO_ROCM_TEST_BACKEND", "gloo_rocm")
if BACKEND == "gloo_rocm":
    import gloo_rocm.torch  # noqa: F401

os.environ["GLOO_SOCKET_IFNAME"] = "lo"
torch.set_num_threads(1)
TIMEOUT_SECONDS = 120
CPU = torch.device("cpu")


def eventually(condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS / 2
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.002)
    return True


def fork(function, *arguments):
    """Unlike multiprocessing, this leaves the child its exit handlers."""
    sys.stdout.flush()
    if (child := os.fork()) != 0:
        return child
    try:
        os._exit(function(*arguments) or 0)
    except BaseException:
        traceback.print_exc()
        os._exit(99)


def status_of(child, deadline):
    while (found := os.waitpid(child, os.WNOHANG))[0] == 0:
        if time.monotonic() > deadline:
            os.kill(child, signal.SIGABRT)  # A rank then prints where its threads are.
        time.sleep(0.005)
    return os.waitstatus_to_exitcode(found[1])


def end_program(last_statement="pass"):
    """As a script ends: an uncaught exception is printed, and the interpreter shuts down."""
    has_failed = ctypes.pythonapi.PyRun_SimpleString(last_statement.encode()) != 0
    ctypes.pythonapi.Py_Exit(int(has_failed))


def signal_soon(number=signal.SIGINT, handler=signal.default_int_handler):
    signal.signal(number, handler)  # A shell's background jobs start with SIGINT ignored.
    threading.Timer(0.2, os.kill, (os.getpid(), number)).start()


def slowly(data, value, cycles=100_000_000):
    """Fills a GPU tensor after a long kernel."""
    torch.cuda._sleep(cycles)
    return data.fill_(value)


@functools.cache
def has_gpu():
    """Asks in a child, since ranks cannot be forked from a process that has touched a GPU."""
    return status_of(fork(torch.cuda.is_available), time.monotonic() + TIMEOUT_SECONDS) == 1


def needs_gpu(test):
    return unittest.skipUnless(has_gpu(), "there is no GPU")(test)


def needs_torch(release):
    return unittest.skipIf(torch.__version__ < release, f"torch has this only from {release}")


class RankTest(unittest.TestCase):
    """In a method that is decorated with `on_ranks`, it knows its `rank` and `size`."""

    device = "cpu"
    blocking_wait = False

    def join(self, timeout=TIMEOUT_SECONDS / 2, backend=BACKEND, **options):
        dist.init_process_group(
            backend,
            store=dist.FileStore(f"{self.directory}/store", -1),
            rank=self.rank,
            world_size=self.size,
            timeout=timedelta(seconds=timeout),
            **options,
        )

    def announce(self, event):
        """Tells the other ranks something without using the group."""
        with open(f"{self.directory}/{event}", "w"):
            pass

    def await_event(self, event):
        self.assertTrue(eventually(lambda: os.path.exists(f"{self.directory}/{event}")), event)

    def tensor(self, values, dtype=None):
        return torch.tensor(values, dtype=dtype, device=self.device)

    def full(self, count, value):
        return torch.full((count,), float(value), device=self.device)

    def assert_same(self, actual, expected, note=None):
        """Exactly, in shape, dtype and value."""
        if isinstance(expected, list):
            self.assertEqual(len(actual), len(expected), note)
            for pair in zip(actual, expected, strict=True):
                self.assert_same(*pair, note)
            return
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape), note)
        wide = torch.complex128 if actual.is_complex() else torch.float64
        got, wanted = actual.cpu().to(wide), expected.cpu().to(wide)
        if not torch.equal(got, wanted):
            self.fail(f"{note}: {got} is not {wanted}")


class QueuedTest(RankTest):
    """For tests in which a queued call is pending while one rank waits for another elsewhere."""

    device = "cuda"

    def join(self, **options):
        """The first collective waits for all ranks, and a kernel's first launch for the GPU."""
        super().join(**options)
        data = self.full(8, 0)
        dist.all_reduce(data[::2])
        slowly(data, 0, cycles=1).add_(data).mul_(2).cpu()


def on_ranks(size, joins=True, statuses=None):
    """Each rank must end with status 0, or that of `statuses`. Their output is `self.output`."""

    def run_rank(test, body, rank):
        test.rank, test.size = rank, size
        log = os.open(f"{test.directory}/output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        for stream in (1, 2):
            os.dup2(log, stream)
        faulthandler.enable()
        warnings.simplefilter("ignore", FutureWarning)
        os.environ["GLOO_ROCM_BLOCKING_WAIT"] = str(test.blocking_wait)
        if joins:
            test.join()
        body(test)
        if dist.is_initialized():
            dist.destroy_process_group()

    def decorate(body):
        @functools.wraps(body)
        def run(test):
            # A TemporaryDirectory would be removed by the first rank to exit.
            test.directory = tempfile.mkdtemp()
            test.addCleanup(shutil.rmtree, test.directory)
            ranks = [fork(run_rank, test, body, rank) for rank in range(size)]
            deadline = time.monotonic() + TIMEOUT_SECONDS
            ended = [status_of(rank, deadline) for rank in ranks]
            with open(f"{test.directory}/output") as log:
                test.output = log.read()
            test.assertEqual(ended, statuses or [0] * size, test.output)

        return run

    return decorate
