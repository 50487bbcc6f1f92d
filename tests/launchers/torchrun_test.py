"""The example and the benchmark under torchrun, from the Python in $GLOO_ROCM_TEST_PYTHON."""

import os
import shutil
import subprocess

import jobs

PYTHON = os.environ.get("GLOO_ROCM_TEST_PYTHON") or "python3"
TORCHRUN = PYTHON, "-m", "torch.distributed.run", "--no-python"


class Torchrun(jobs.JobTest):
    def test_example_starts_though_the_agent_holds_the_port(self):
        self.check_example(3, *TORCHRUN, "--nproc-per-node=3")

    @jobs.needs_bench
    def test_benchmark_starts_with_an_elastic_rendezvous(self):
        self.check_bench(2, *TORCHRUN, "--standalone", "--nproc-per-node=2")


def has_torch():
    # Importing it would take seconds.
    probe = "import importlib.util, sys; sys.exit(not importlib.util.find_spec('torch'))"
    return shutil.which(PYTHON) and subprocess.call([PYTHON, "-c", probe]) == 0


if __name__ == "__main__":
    if not has_torch():
        jobs.skip(f"{PYTHON} has no torch. Set GLOO_ROCM_TEST_PYTHON to a Python that has.")
    jobs.move_to_own_host()
    jobs.main()
