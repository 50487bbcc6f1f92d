"""The example and the benchmark under the mpirun of Open MPI and of MPICH."""

import os
import socket
import time

import jobs
import mpirun
from jobs import BENCH, EXAMPLE, POD, QUICK, needs_bench


class Cases:
    mpi = rank = size = ""

    def setUp(self):
        if not mpirun.find(self.mpi):
            self.skipTest(mpirun.absence(self.mpi))
        super().setUp()

    def launcher(self, ranks):
        return mpirun.command(self.mpi, ranks)

    def reserve_port(self):
        """A port that no other test is given, and that a server can still take."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def require_bench_of_this_mpi(self):
        if os.environ["BENCH_MPI"] != self.mpi:
            self.skipTest(f"the benchmark is not built with {self.mpi}")

    def test_example_starts(self):
        self.check_example(3, *self.launcher(3), GLOO_ROCM_STORE=self.store)

    def test_a_rank_of_another_job_is_turned_away(self):
        self.check_two_jobs(self.rank, *self.launcher(2))

    def test_a_rank_of_another_job_is_turned_away_though_a_script_has_numbered_it(self):
        reverse = f"export RANK=$((1 - {self.rank})) WORLD_SIZE=2"
        self.check_two_jobs("RANK", *self.launcher(2), prelude=reverse)

    def test_pairs_across_two_launchers_meet_under_one_name(self):
        ports = " ".join(str(self.reserve_port()) for _ in range(2))
        script = f"""set -- {ports}; shift ${self.rank}
            RANK=$SIDE WORLD_SIZE=2 GLOO_ROCM_STORE=tcp://localhost:$1 "$0" && true"""
        command = *self.launcher(2), "sh", "-c", script, EXAMPLE
        shared = {"GLOO_ROCM_JOB": "pairs", "XDG_CONFIG_HOME": str(self.directory)}
        first = self.launch(*command, SIDE="0", **shared)
        self.assertEqual(self.output_of(*command, SIDE="1", **shared).count("rank 1 of 2"), 2)
        self.assertEqual(first.communicate(timeout=jobs.TIMEOUT_SECONDS)[0].count("rank 0 of 2"), 2)

    def test_it_wins_over_an_inherited_rank(self):
        for size in "1", "3", "4":
            inherited = {"RANK": "0", "WORLD_SIZE": size}
            self.check_example(3, *self.launcher(3), GLOO_ROCM_STORE=self.store, **inherited)

    def test_a_rank_that_may_be_inherited_is_an_error_that_names_both(self):
        # Two ranks may find their conflict and leave before the third comes. The third then waits
        # for its timeout, and MPICH's proxy spins all that time.
        variables = {"GLOO_ROCM_STORE": self.store, "GLOO_ROCM_TIMEOUT": "5s"}
        for size in "1", "2":
            passed_on = "env", "RANK=0", f"WORLD_SIZE={size}", EXAMPLE
            errors = self.errors_of(*self.launcher(3), *passed_on, **variables)
            self.assertRegex(errors, f"RANK=0 and WORLD_SIZE={size}, but .* {self.size}=3")

    def test_a_script_under_it_may_copy_its_numbers_or_give_others(self):
        copy = f'RANK=${self.rank} WORLD_SIZE=${self.size} exec "$0"'
        reverse = f'RANK=$((2 - {self.rank})) WORLD_SIZE=3 exec "$0"'
        for script in copy, reverse:
            self.check_example(3, *self.launcher(3), "sh", "-c", script, GLOO_ROCM_STORE=self.store)
        alone = "sh", "-c", 'RANK=0 WORLD_SIZE=1 "$0" && true', EXAMPLE
        self.assertEqual(self.output_of(*self.launcher(3), *alone).count("rank 0 of 1:"), 3)

    def test_ranks_that_are_numbered_by_hand_meet_across_launchers(self):
        shared = {"WORLD_SIZE": "2", "GLOO_ROCM_STORE": self.store}
        first = self.launch(*self.launcher(1), EXAMPLE, RANK="0", **shared)
        self.assertIn("rank 1 of 2", self.output_of(*self.launcher(1), EXAMPLE, RANK="1", **shared))
        self.assertIn("rank 0 of 2", first.communicate(timeout=jobs.TIMEOUT_SECONDS)[0])

    def test_the_inner_of_two_mpis_wins(self):
        other = "mpich" if self.mpi == "openmpi" else "openmpi"
        if not mpirun.find(other):
            self.skipTest(mpirun.absence(other))
        self.check_example(
            3, *mpirun.command(other, 1), *self.launcher(3), GLOO_ROCM_STORE=self.store, **POD
        )

    def test_without_a_store_it_says_what_to_set(self):
        self.assertIn("GLOO_ROCM_STORE", self.errors_of(*self.launcher(2), EXAMPLE))

    @needs_bench
    def test_benchmark_starts(self):
        self.check_bench(3, *self.launcher(3), flags=["--store", self.store])

    @needs_bench
    def test_benchmark_meets_over_mpi(self):
        self.require_bench_of_this_mpi()
        self.check_bench(3, *self.launcher(3), GLOO_ROCM_STORE=" MPI ", **mpirun.LEAKS[self.mpi])

    @needs_bench
    def test_a_rank_that_cannot_meet_over_mpi_ends_the_job(self):
        self.require_bench_of_this_mpi()
        bench = BENCH, *QUICK, "--store", "mpi"
        faulty = "-n", "1", "env", "GLOO_ROCM_ORDERED=perhaps", *bench
        start = time.monotonic()
        errors = self.errors_of(*self.launcher(2), *bench, ":", *faulty)
        self.assertIn("GLOO_ROCM_ORDERED=perhaps", errors)
        self.assertLess(time.monotonic() - start, 30, "the other ranks waited out their timeout")

    @needs_bench
    def test_a_rank_that_never_initialises_mpi_ends_the_job(self):
        self.require_bench_of_this_mpi()
        bench = BENCH, *QUICK, "--store", "mpi", "--timeout", "200ms"
        errors = self.errors_of(*self.launcher(1), *bench, ":", "-n", "1", "sleep", "100")
        self.assertIn("not every rank called MPI_Init within 200 ms", errors)

    @needs_bench
    def test_a_benchmark_of_another_mpi_does_not_run_as_groups_of_one(self):
        if os.environ["BENCH_MPI"] in ("", self.mpi):
            self.skipTest("the benchmark is not built with the other MPI")
        errors = self.errors_of(*self.launcher(2), BENCH, *QUICK, "--store", "mpi")
        self.assertIn("the launcher started 2 ranks, but MPI_COMM_WORLD has 1", errors)


class OpenMpi(Cases, jobs.JobTest):
    mpi, rank, size = "openmpi", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"


class Mpich(Cases, jobs.JobTest):
    mpi, rank, size = "mpich", "PMI_RANK", "PMI_SIZE"

    def test_a_rank_that_has_inherited_its_own_number_has_the_name_of_the_others(self):
        inherited = {"PMI_RANK": "0", "PMI_SIZE": "1"}
        self.check_example(3, *self.launcher(3), GLOO_ROCM_STORE=self.store, **inherited)
        self.check_example(3, *self.launcher(1), *self.launcher(3), GLOO_ROCM_STORE=self.store)

    def test_only_its_proxy_names_the_job(self):
        wrapper = "sh", "-c", '"$3" && true', "sh", "--control-port"
        first = *self.launcher(1), *wrapper, "8000", EXAMPLE
        self.check_example(2, *first, ":", "-n", "1", *wrapper, "8001", GLOO_ROCM_STORE=self.store)

    def test_a_job_of_flux_under_it_keeps_its_own_name(self):
        shell = self.directory / "flux-shell"
        shell.symlink_to("/bin/sh")
        task = 'FLUX_TASK_RANK=1 FLUX_JOB_SIZE=2 FLUX_JOB_ID=f7 PMI_RANK=1 PMI_SIZE=2 "$0" && true'
        variables = {"GLOO_ROCM_STORE": self.store, "GLOO_ROCM_TIMEOUT": "100ms"}
        errors = self.errors_of(*self.launcher(1), shell, "-c", task, EXAMPLE, **variables)
        self.assertIn('"Flux f7"', errors)

    def test_with_a_pmi_port_the_size_must_be_given(self):
        launcher = *self.launcher(3), "-pmi-port"
        errors = self.errors_of(*launcher, EXAMPLE, GLOO_ROCM_STORE=self.store)
        self.assertIn("Set PMI_SIZE", errors)
        self.check_example(3, *launcher, GLOO_ROCM_STORE=self.store, PMI_SIZE="3")


if __name__ == "__main__":
    jobs.main()
