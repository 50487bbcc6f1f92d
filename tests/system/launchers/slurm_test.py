"""The example and the benchmark under Slurm, on a private cluster that lives in a directory."""

import os
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import jobs
import mpirun
from jobs import EXAMPLE, POD, needs_bench
from torchrun_test import TORCHRUN, has_torch

PROGRAMS = "munged", "slurmctld", "slurmd", "srun", "sbatch", "salloc", "sinfo"
NODES = "node1", "node2"

# Two nodes that are both this host, with more CPUs than it may have and no use of its cgroups.
CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/%n.pid
SlurmdSpoolDir={home}/%n
TmpFS={home}
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
LaunchParameters=use_interactive_step
InteractiveStepOptions="--interactive --preserve-env {home}/shell"
NodeName=node1 NodeHostname=localhost Port=7001 CPUs=16
NodeName=node2 NodeHostname=localhost Port=7002 CPUs=16
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm(jobs.JobTest):
    @classmethod
    def setUpClass(cls):
        directory = tempfile.TemporaryDirectory()
        cls.addClassCleanup(directory.cleanup)
        cls.home = home = Path(directory.name)
        cls.variables = {"SLURM_CONF": str(home / "slurm.conf")}
        (home / "slurm.conf").write_text(CONFIGURATION.format(home=home))
        for name in ("state", *NODES):
            (home / name).mkdir()
        (home / "munge.key").touch(0o600)
        (home / "munge.key").write_bytes(os.urandom(128))

        files = (f"--{kind}-file={home}/munge.{kind}" for kind in ("key", "pid", "seed", "log"))
        cls.start("munged", "--foreground", "--force", f"--socket={home}/munge.socket", *files)
        cls.wait_until((home / "munge.socket").exists)
        cls.start("slurmctld", "-D")
        cls.wait_until(cls.node_states)
        for node in NODES:
            cls.start("slurmd", "-D", "-N", node)
        cls.wait_until(lambda: cls.node_states() == ["idle"] * len(NODES))

    @classmethod
    def start(cls, *command):
        with open(cls.home / "log", "a") as log:
            environment = jobs.environment(**cls.variables)
            daemon = subprocess.Popen(
                command, cwd=cls.home, env=environment, stdout=log, stderr=log
            )
        cls.addClassCleanup(jobs.stop, daemon)

    @classmethod
    def node_states(cls):
        query = "sinfo", "--noheader", "--Node", "--format=%T"
        environment = jobs.environment(**cls.variables)
        answer = subprocess.run(query, env=environment, capture_output=True, text=True, check=False)
        return answer.stdout.split()

    @classmethod
    def wait_until(cls, condition):
        deadline = time.monotonic() + 60
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError("the cluster is stuck:\n" + (cls.home / "log").read_text())
            time.sleep(0.05)

    def launch(self, *command, **variables):
        return super().launch(*command, **self.variables, **variables)

    def attempt(self, *command, **variables):
        code, output, errors = super().attempt(*command, **variables)
        # Now and then srun 22.05 cannot open its own socket for a heterogeneous step.
        if "mpi/pmi2: Failed to create tree socket" in errors:
            return super().attempt(*command, **variables)
        return code, output, errors

    def test_example_starts_on_two_nodes(self):
        self.check_example(3, "srun", "-N2", "-n3", MASTER_ADDR="localhost", MASTER_PORT="29500")

    @needs_bench
    def test_benchmark_starts(self):
        self.check_bench(4, "srun", "-N2", "--ntasks-per-node=2", flags=["--store", self.store])

    @needs_bench
    def test_benchmark_meets_over_mpi(self):
        mpi = os.environ["BENCH_MPI"]
        plugin = {"openmpi": "pmix", "mpich": "pmi2"}.get(mpi)
        if not plugin:
            self.skipTest("the benchmark is built with neither Open MPI nor MPICH")
        launcher = "srun", "-N1", "-n3", f"--mpi={plugin}"
        self.check_bench(3, *launcher, flags=["--store", "mpi"], **mpirun.LEAKS[mpi])

    def test_a_rank_of_another_job_is_turned_away(self):
        self.check_two_jobs("SLURM_PROCID", "srun", "-N2", "-n2", "--mpi=pmi2")

    def test_an_inherited_rank_is_an_error_that_names_both(self):
        errors = self.errors_of("srun", "-n3", EXAMPLE, GLOO_ROCM_STORE=self.store, **POD)
        self.assertRegex(errors, "WORLD_SIZE=1, but srun has set .*SLURM_STEP_NUM_TASKS=3")

    def test_ranks_that_are_numbered_by_hand_meet_across_steps(self):
        steps = 'for r in 0 1; do RANK=$r WORLD_SIZE=2 srun --overlap -N1 -n1 "$0" & done; wait'
        self.check_example(2, "salloc", "-n2", "sh", "-c", steps, GLOO_ROCM_STORE=self.store)

    def test_open_mpi_4_brings_a_key_to_hosts_without_a_home(self):
        if not mpirun.find("openmpi") or ") 4." not in mpirun.version_of(mpirun.find("openmpi")):
            self.skipTest("needs the mpirun of Open MPI 4")
        # To the library this is a host's name, and no loopback address.
        store = {"GLOO_ROCM_STORE": "tcp://127.1:29500"}
        self.check_example(3, "salloc", "-N2", "-n3", *mpirun.command("openmpi", 3), **store)
        self.assertIn("GLOO_ROCM_TRUST_NETWORK", self.errors_of("srun", "-n2", EXAMPLE, **store))

    def test_a_step_has_its_own_size(self):
        step = "srun", "--preserve-env", "-n2"
        self.check_example(2, "salloc", "-n5", *step, GLOO_ROCM_STORE=self.store)

    def test_the_parts_of_a_heterogeneous_step_are_one_group(self):
        job = "salloc", "-N2", "-n4", "--ntasks-per-node=2"
        for plugin in ("none", "pmi2"):
            with self.subTest(plugin):
                parts = "srun", f"--mpi={plugin}", "-N1", "-n1", EXAMPLE, ":", "-N1", "-n2"
                self.check_example(3, *job, *parts, GLOO_ROCM_STORE=self.store)

    def test_mpirun_inside_a_job_wins(self):
        # Its daemons are a step with a task on each node, and the ranks inherit their variables.
        for mpi in filter(mpirun.find, ("openmpi", "mpich")):
            with self.subTest(mpi):
                launcher = "salloc", "-N2", "-n3", *mpirun.command(mpi, 3)
                self.check_example(3, *launcher, GLOO_ROCM_STORE=self.store, HYDRA_LAUNCHER="slurm")

    def test_torchrun_inside_a_step_wins(self):
        if not has_torch():
            self.skipTest("needs a Python with torch, in GLOO_ROCM_TEST_PYTHON")
        node = "sh", "-c", 'PET_NODE_RANK=$SLURM_PROCID exec "$@"', "sh"
        self.check_example(4, "srun", "-N2", *node, *TORCHRUN, "--nnodes=2", "--nproc-per-node=2")

    def test_mpirun_inside_a_batch_script_wins(self):
        if not mpirun.find("openmpi"):
            self.skipTest(mpirun.absence("openmpi"))
        log = self.directory / "log"
        script = "--wrap=" + shlex.join([*mpirun.command("openmpi", 3), EXAMPLE]) + "; echo ended"
        self.output_of("sbatch", "-n3", "-o", log, script, GLOO_ROCM_STORE=self.store)
        self.wait_until(lambda: log.exists() and "ended" in log.read_text())
        self.assertEqual(log.read_text().count(" of 3: loss"), 3, log.read_text())

    def test_a_batch_script_is_not_a_rank(self):
        log = self.directory / "log"
        script = f"--wrap={shlex.quote(EXAMPLE)}"
        self.output_of("sbatch", "-n3", "-o", log, script, GLOO_ROCM_STORE=self.store)
        self.wait_until(lambda: log.exists() and log.read_text().endswith("\n"))
        self.assertIn("srun did not start it", log.read_text())

    def test_the_shell_of_salloc_is_not_a_rank(self):
        (self.home / "shell").symlink_to(EXAMPLE)
        errors = self.errors_of("salloc", "-n3", GLOO_ROCM_STORE=self.store)
        self.assertIn("srun did not start it", errors)


if __name__ == "__main__":
    os.environ["PATH"] += ":/usr/sbin"
    if missing := [name for name in PROGRAMS if not shutil.which(name)]:
        jobs.skip(f"no {', '.join(missing)} (Debian: munge slurmctld slurmd slurm-client)")
    try:
        os.setgroups(os.getgroups())
    except PermissionError:
        jobs.skip("Slurm's daemons need root, and not only that of a user namespace")
    jobs.move_to_own_host()
    jobs.main()
