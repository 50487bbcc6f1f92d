"""The example and the benchmark under torchrun, from the Python in $GLOO_ROCM_TEST_PYTHON."""

import os
import re
import shutil
import subprocess

import jobs
import mpirun

PYTHON = os.environ.get("GLOO_ROCM_TEST_PYTHON") or "python3"
TORCHRUN = PYTHON, "-m", "torch.distributed.run", "--no-python"


class Torchrun(jobs.JobTest):
    def test_example_starts_though_the_agent_holds_the_port(self):
        self.check_example(3, *TORCHRUN, "--nproc-per-node=3")

    def test_a_rank_of_another_run_is_turned_away(self):
        self.check_two_jobs("RANK", *TORCHRUN, "--standalone", "--nproc-per-node=2")

    def test_runs_with_one_id_and_one_port_have_different_names(self):
        lonely = "sh", "-c", '[ $RANK = 0 ] || exec "$0"', jobs.EXAMPLE
        command = *TORCHRUN, "--master-port=29601", "--nproc-per-node=2", *lonely
        variables = {"GLOO_ROCM_STORE": self.store, "GLOO_ROCM_TIMEOUT": "100ms"}
        errors = [self.errors_of(*command, **variables) for _ in range(2)]
        self.assertNotEqual(*(re.search('the job "(.+)"', text)[1] for text in errors))

    def test_a_rank_of_the_last_attempt_is_turned_away(self):
        self.assertRegex(self.error_of_last_attempt(), r'"(torchrun \S+), restart 1", and .*"\1"')

    def test_a_rank_of_the_last_attempt_is_turned_away_under_a_given_name(self):
        error = self.error_of_last_attempt(GLOO_ROCM_JOB="run7")
        self.assertRegex(error, '"run7, restart 1", and .*"run7"')

    def error_of_last_attempt(self, **variables):
        # Rank 1 of the first attempt outlives it, and its successor waits for it to end.
        script = """case $TORCHELASTIC_RESTART_COUNT.$RANK in
            0.0) exit;;
            0.1) setsid sh -c 'touch away; "$0" > old 2>&1; touch ended' "$0" &
                 until [ -e away ]; do sleep 0.05; done; exit 1;;
            1.1) until [ -e ended ]; do sleep 0.05; done;;
            esac; exec "$0"
        """
        flags = "--nproc-per-node=2", "--max-restarts=1"
        self.check_example(2, *TORCHRUN, *flags, "sh", "-c", script, **variables)
        return (self.directory / "old").read_text()

    def test_agents_that_have_counted_different_restarts_are_one_job(self):
        def node(number):
            flags = "--nnodes=2", f"--node-rank={number}", "--master-port=29600"
            return *TORCHRUN, *flags, "env", f"TORCHELASTIC_RESTART_COUNT={number}", jobs.EXAMPLE

        first = self.launch(*node(0))
        self.assertIn("rank 1 of 2", self.output_of(*node(1)))
        self.assertIn("rank 0 of 2", first.communicate(timeout=jobs.TIMEOUT_SECONDS)[0])

    def test_the_inner_of_it_and_mpirun_wins(self):
        if not mpirun.find("openmpi"):
            self.skipTest(mpirun.absence("openmpi"))
        torchrun = *TORCHRUN, "--standalone", "--nproc-per-node=1"
        self.check_example(2, *torchrun, *mpirun.command("openmpi", 2))
        output = self.output_of(*mpirun.command("openmpi", 2), *torchrun, jobs.EXAMPLE, **jobs.POD)
        self.assertEqual(output.count("rank 0 of 1:"), 2)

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
