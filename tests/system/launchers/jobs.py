"""What the launcher tests share: running a job, judging its output, and a host of their own."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from mpirun import LOOPBACK, SKIPPED

sys.path.append(str(Path(__file__).resolve().parents[1]))
from sandbox import enter_sandbox

EXAMPLE = os.environ["EXAMPLE"]
BENCH = os.environ["BENCH"]
QUICK = "--memory", "host", "--sizes", "8,64K", "--iterations", "2", "--warmup", "0"
TIMEOUT_SECONDS = 120

# The tests may themselves run under a launcher.
SETTINGS = ("GLOO_", "MASTER_", "OMPI_", "PMI", "SLURM", "TORCHELASTIC_", "RANK", "WORLD_SIZE")
SETTINGS += ("FLUX_", "PALS_", "PRTE_")

# What a Kubernetes pod of one process gives everything that runs in it.
POD = {"RANK": "0", "WORLD_SIZE": "1"}

needs_bench = unittest.skipUnless(BENCH, "the benchmark is not built (-DBUILD_BENCHMARK=ON)")


def environment(**variables):
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(SETTINGS)}
    return (
        inherited
        | LOOPBACK
        | {"GLOO_ROCM_TIMEOUT": "60s", "XDG_CONFIG_HOME": os.devnull}
        | variables
    )


def stop(process):
    """Gives a launcher or a daemon the chance to end its own children."""
    process.terminate()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()


class JobTest(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)
        self.store = f"file://{self.directory}/store"

    def launch(self, *command, **variables):
        """Starts a job, which is ended with the test at the latest."""
        # MPICH's mpirun dies of SIGPIPE if it forwards the end of its input to a finished job.
        silent_input = os.pipe()
        for end in silent_input:
            self.addCleanup(os.close, end)
        job = subprocess.Popen(
            command,
            cwd=self.directory,
            # Two of Open MPI's launchers would race to make one directory.
            env=environment(TMPDIR=tempfile.mkdtemp(dir=self.directory), **variables),
            stdin=silent_input[0],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(job.__exit__, None, None, None)
        self.addCleanup(stop, job)
        return job

    def attempt(self, *command, **variables):
        """The exit code, standard output and standard error of a job."""
        job = self.launch(*command, **variables)
        output, errors = job.communicate(timeout=TIMEOUT_SECONDS)
        return job.returncode, output, errors

    def output_of(self, *command, **variables):
        code, output, errors = self.attempt(*command, **variables)
        self.assertEqual(code, 0, output + errors)
        return output

    def errors_of(self, *command, **variables):
        code, output, errors = self.attempt(*command, **variables)
        self.assertNotEqual(code, 0, output + errors)
        return errors

    def check_example(self, ranks, *launcher, **variables):
        lines = self.output_of(*launcher, EXAMPLE, **variables).splitlines()
        losses = lines[0].partition(": loss ")[2]
        expected = [f"rank {rank} of {ranks}: loss {losses}" for rank in range(ranks)]
        self.assertCountEqual(lines, expected)

    def check_two_jobs(self, rank, *launcher, prelude=":", **variables):
        """Rank 0 of one job of two ranks meets rank 1 of another.

        `rank` is their variable, which the shell command `prelude` may set.
        """
        variables |= {"GLOO_ROCM_STORE": self.store}
        gate = self.directory / "gate"
        wait = f'[ ${rank} = 0 ] || until [ -e "{gate}" ]; do sleep 0.05; done; exec "$0"'
        first = self.launch(*launcher, "sh", "-c", f"{prelude}; {wait}", EXAMPLE, **variables)
        alone = f'{prelude}; [ ${rank} = 0 ] || exec "$0"'
        errors = self.errors_of(*launcher, "sh", "-c", alone, EXAMPLE, **variables)
        self.assertRegex(errors, r'belongs to another job: .* job ".+", and .* job ".+"')
        gate.touch()
        output, errors = first.communicate(timeout=TIMEOUT_SECONDS)
        self.assertEqual((first.returncode, output.count(" of 2: loss")), (0, 2), errors)

    def check_bench(self, ranks, *launcher, flags=(), **variables):
        report = json.loads(self.output_of(*launcher, BENCH, *QUICK, *flags, "--json", **variables))
        self.assertEqual(report["settings"]["ranks"], ranks)
        self.assertEqual([row["wrong"] for row in report["results"]], [0, 0])


def skip(reason):
    print(f"Skipped: {reason}")
    sys.exit(SKIPPED)


def move_to_own_host():
    """Runs this program again in namespaces of its own, for launchers that listen on all addresses.

    There, no other host can be reached, every port is free, and no process outlives the test.
    """
    if obstacle := enter_sandbox(("ip",)):
        skip(obstacle)
    socket.sethostname("localhost")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # With no address but 127.0.0.1, the resolver tells Slurm that there is no IPv4.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    # Open MPI 5's daemons refuse loopback. This one leads nowhere, and no other test needs it.
    steps = "link add own type veth peer name end\naddress add 10.0.0.1/24 dev own\n"
    steps += "link set own up\nlink set end up\n"
    subprocess.run(["ip", "-batch", "-"], input=steps, text=True, check=False)


def main():
    """unittest.main(), but CTest hears of it when no test could run."""
    result = unittest.main(exit=False).result
    if not result.wasSuccessful():
        sys.exit(1)
    if len(result.skipped) >= result.testsRun:
        skip(result.skipped[0][1])
