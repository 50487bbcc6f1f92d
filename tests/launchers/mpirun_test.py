"""The example and the benchmark under the mpirun of Open MPI and of MPICH."""

import os
import time

import jobs
import mpirun
from jobs import BENCH, EXAMPLE, QUICK, needs_bench


class Cases:
    mpi = ""

    def setUp(self):
        if not mpirun.find(self.mpi):
            self.skipTest(mpirun.absence(self.mpi))
        super().setUp()

    def launcher(self, ranks):
        return mpirun.command(self.mpi, ranks)

    def require_bench_of_this_mpi(self):
        if os.environ["BENCH_MPI"] != self.mpi:
            self.skipTest(f"the benchmark is not built with {self.mpi}")

    def test_example_starts(self):
        self.check_example(3, *self.launcher(3), GLOO_ROCM_STORE=self.store)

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
    mpi = "openmpi"


class Mpich(Cases, jobs.JobTest):
    mpi = "mpich"

    def test_with_a_pmi_port_the_size_must_be_given(self):
        launcher = *self.launcher(3), "-pmi-port"
        errors = self.errors_of(*launcher, EXAMPLE, GLOO_ROCM_STORE=self.store)
        self.assertIn("Set PMI_SIZE", errors)
        self.check_example(3, *launcher, GLOO_ROCM_STORE=self.store, PMI_SIZE="3")


if __name__ == "__main__":
    jobs.main()
