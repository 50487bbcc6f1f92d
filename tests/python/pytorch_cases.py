"""Runs PyTorch's own cases for its Gloo backend against this one, or with "gloo" against that.

They are chosen as for Gloo, but every group that they make is of the backend under test.
WORLD_SIZE sets the number of ranks; some cases need 4, and some 8.
"""

import collections
import contextlib
import functools
import io
import multiprocessing
import os
import sys
import tempfile
import unittest
from concurrent.futures import ProcessPoolExecutor

os.environ.setdefault("WORLD_SIZE", "3")
os.environ |= {"BACKEND": "gloo", "INIT_METHOD": "file://"}
os.environ |= {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}

import gloo_rocm.torch
import torch.distributed as dist

# Each case would import this module, which starts the GPU's driver if Numba is installed. In a
# forked process that crashes, so it has to happen here.
import torch.testing._internal.common_device_type  # noqa: F401
from torch.testing._internal.distributed import distributed_test as cases

# Much of their time goes into waiting.
AT_ONCE = 6
# DDP's log has this name for every backend that is not built into PyTorch.
KNOWN_FAILURE = "'custom' != 'gloo_rocm'"
FORK = multiprocessing.get_context("fork")


class Cases(cases.TestDistBackend, cases.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        cases.INIT_METHOD = os.environ["INIT_METHOD"]
        # The others use the name to choose what to test, and this one as the value to expect.
        cases.BACKEND = self.backend if self.id().endswith(".test_get_backend") else "gloo"
        self._start_processes(FORK.Process)

    @unittest.skip("its timeout races with the peers' exit, so stock Gloo fails it at times too")
    def test_barrier_timeout_arg(self):
        """PyTorch itself skips it from 2.13 on. groups_test.py has the case without the race."""


def substitute(backend):
    def with_backend(make):
        @functools.wraps(make)
        def made(*arguments, **options):
            if arguments[:1] == ("gloo",):
                arguments = backend, *arguments[1:]
            if options.get("backend") == "gloo":
                options["backend"] = backend
            group = make(*arguments, **options)
            if group != dist.GroupMember.NON_GROUP_MEMBER:
                assert dist.get_backend(group) == backend
            return group

        return made

    Cases.backend = backend
    cases.PROFILING_SUPPORTED_BACKENDS.append(backend)
    cases.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append(backend)
    dist.init_process_group = with_backend(dist.init_process_group)
    dist.new_group = with_backend(dist.new_group)


def run(name):
    result = unittest.TestResult()
    with tempfile.TemporaryFile("w+") as log, contextlib.redirect_stdout(io.StringIO()):
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
        Cases(name).run(result)
    if problems := result.failures + result.errors:
        is_known = name == "test_ddp_logging_data_cpu" and KNOWN_FAILURE in problems[0][1]
        return ("failed as known", KNOWN_FAILURE) if is_known else ("failed", problems[0][1])
    return ("skipped", result.skipped[0][1]) if result.skipped else ("passed", "")


def main(backend=gloo_rocm.torch.NAME, *names):
    substitute(backend)
    names = names or unittest.TestLoader().getTestCaseNames(Cases)
    counts = collections.Counter()
    with ProcessPoolExecutor(AT_ONCE, FORK) as pool:
        for name, (outcome, reason) in zip(names, pool.map(run, names), strict=True):
            counts[outcome] += 1
            print(f"{name} {outcome}", reason, flush=True)
    print("PyTorch's cases:", ", ".join(f"{count} {each}" for each, count in counts.items()))
    return 1 if counts["failed"] or not counts["passed"] else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
