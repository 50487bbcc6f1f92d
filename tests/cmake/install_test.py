"""Installs the build, moves the prefix, and uses it as another project would."""

import os
import re
import shlex
import shutil
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import attempt, directory_for, install_and_move, run

CMAKE = os.environ["CMAKE"]
EXAMPLES = Path(os.environ["SOURCE_DIR"], "examples")
MPIRUN = Path(os.environ["SOURCE_DIR"], "tests/system/launchers/mpirun.py")
NO_MPI = "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON"
SAME_MPI = f"-DMPI_CXX_COMPILER={os.environ['MPI_CXX_COMPILER']}"
SKIPPED = 77


class Install(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = directory_for(cls)
        cls.prefix = install_and_move(cls.work)

    def installed(self, name):
        (path,) = self.prefix.rglob(name)
        return path

    def check_two_ranks(self, program, **variables):
        variables |= {
            "WORLD_SIZE": "2",
            "GLOO_ROCM_STORE": f"file://{tempfile.mkdtemp(dir=self.work)}",
            "GLOO_ROCM_TIMEOUT": "60s",
            "GLOO_SOCKET_IFNAME": "lo",
        }
        with ThreadPoolExecutor(2) as pool:
            outputs = list(pool.map(lambda rank: run(program, RANK=rank, **variables), "01"))
        self.assertRegex(outputs[0], "^rank 0 of 2: loss ")
        self.assertEqual(outputs[1], outputs[0].replace("rank 0", "rank 1"))

    def check_under_mpirun(self, program, **variables):
        if not os.environ["MPI"]:
            self.skipTest("the build's MPI is neither Open MPI nor MPICH")
        result = attempt(sys.executable, MPIRUN, os.environ["MPI"], "3", program, **variables)
        if result.returncode == SKIPPED:
            self.skipTest(result.stdout)
        self.assertEqual(result.returncode, 0, result.stdout)
        # In a sandbox without /sys, MPI prints complaints of its own.
        self.assertCountEqual(
            re.findall(".*(?:MPI rank|gloo_rocm).*", result.stdout),
            [
                "MPI rank 0 is rank 0 of 2: sum 2",
                "MPI rank 1 is rank 0 of 1: sum 1",
                "MPI rank 2 is rank 1 of 2: sum 2",
            ],
        )

    def install_components(self, name):
        prefix = self.work / name
        command = CMAKE, "--install", os.environ["BUILD_DIR"], "--prefix", prefix, "--component"
        for component in name, f"{name}_dev":
            run(*command, component)
        return prefix

    def build_with_cmake(self, example, *flags, prefixes=None):
        build = Path(tempfile.mkdtemp(dir=self.work))
        path = f"-DCMAKE_PREFIX_PATH={prefixes or self.prefix}"
        run(CMAKE, "-S", EXAMPLES, "-B", build, path, *flags)
        run(CMAKE, "--build", build, "--target", example)
        return build / example

    def build_with_pkg_config(self, example, package):
        path = self.installed(f"{package}.pc").parent
        query = os.environ["PKG_CONFIG"], "--cflags", "--libs", package
        flags = shlex.split(os.environ["CXXFLAGS"] + " " + run(*query, PKG_CONFIG_PATH=str(path)))
        program = self.work / example
        run(os.environ["CXX"], "-std=c++20", EXAMPLES / f"{example}.cc", *flags, "-o", program)
        return program, {"LD_LIBRARY_PATH": str(path.parent)}

    def refusal_of(self, component, prefix, *flags):
        """What CMake tells a project that requires a component which it cannot have."""
        source = Path(tempfile.mkdtemp(dir=self.work))
        (source / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.21)\nproject(user CXX)\n"
            f"find_package(gloo_rocm REQUIRED COMPONENTS {component})\n"
        )
        build = "-S", source, "-B", source / "build"
        # The system may have the component, from an earlier installation.
        only_there = f"-DCMAKE_FIND_ROOT_PATH={prefix}", "-DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY"
        result = attempt(CMAKE, *build, f"-DCMAKE_PREFIX_PATH={prefix}", *only_there, *flags)
        self.assertNotEqual(result.returncode, 0, result.stdout)
        return " ".join(result.stdout.split())

    def test_example_builds_with_find_package_and_no_mpi(self):
        self.check_two_ranks(self.build_with_cmake("data_parallel", NO_MPI))

    def test_example_builds_with_pkg_config(self):
        program, variables = self.build_with_pkg_config("data_parallel", "gloo_rocm")
        self.check_two_ranks(program, **variables)

    def test_a_missing_component_names_the_option_that_adds_it(self):
        without = shutil.ignore_patterns("*mpi*", "*compat*")
        prefix = shutil.copytree(self.prefix, self.work / "no-mpi", symlinks=True, ignore=without)
        self.assertIn("-DUSE_MPI=ON", self.refusal_of("mpi", prefix))
        self.assertIn("-DBUILD_GLOO_COMPAT=ON", self.refusal_of("compat", prefix))

    def test_an_unknown_component_is_refused(self):
        self.assertIn("no component nccl", self.refusal_of("nccl", self.prefix))

    if os.environ["HAS_MPI"] == "1":

        def test_mpi_example_builds_with_find_package(self):
            self.check_under_mpirun(self.build_with_cmake("mpi_groups", SAME_MPI))

        def test_the_mpi_component_may_have_a_prefix_of_its_own(self):
            core, mpi = map(self.install_components, ("gloo_rocm", "gloo_rocm_mpi"))
            self.assertEqual(list(core.rglob("*mpi*")), [])
            program = self.build_with_cmake("mpi_groups", SAME_MPI, prefixes=f"{core};{mpi}")
            self.check_under_mpirun(program)

        def test_mpi_example_builds_with_pkg_config(self):
            program, variables = self.build_with_pkg_config("mpi_groups", "gloo_rocm_mpi")
            self.check_under_mpirun(program, **variables)

        def test_the_mpi_component_says_that_it_needs_mpi(self):
            self.assertIn("needs MPI", self.refusal_of("mpi", self.prefix, NO_MPI))

    def test_licence_is_installed(self):
        self.assertIn("MIT License", self.installed("LICENSE").read_text())

    if os.environ["HAS_BENCHMARK"] == "1":

        def test_benchmark_runs_from_the_prefix(self):
            flags = "--ranks", "2", "--memory", "auto", "--sizes", "8:64"
            run(self.installed("gloo-rocm-bench"), *flags, GLOO_SOCKET_IFNAME="lo")


if __name__ == "__main__":
    unittest.main()
