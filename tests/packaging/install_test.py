"""Installs the build, moves the prefix, and uses it as another project would."""

import os
import shlex
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import run

CMAKE = os.environ["CMAKE"]
EXAMPLES = Path(os.environ["SOURCE_DIR"], "examples")


class Install(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        directory = tempfile.TemporaryDirectory()
        cls.addClassCleanup(directory.cleanup)
        cls.work = Path(directory.name)
        staged = cls.work / "staged"
        run(CMAKE, "--install", os.environ["BUILD_DIR"], "--prefix", "/prefix", DESTDIR=str(staged))
        cls.prefix = (staged / "prefix").rename(cls.work / "moved")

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
        self.assertEqual(outputs, [f"rank {rank} of 2: weight 0.5, gradient 3\n" for rank in "01"])

    def test_example_builds_with_find_package(self):
        build = self.work / "build"
        run(CMAKE, "-S", EXAMPLES, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run(CMAKE, "--build", build)
        self.check_two_ranks(build / "train_step")

    def test_example_builds_with_pkg_config(self):
        path = self.installed("gloo_rocm.pc").parent
        query = os.environ["PKG_CONFIG"], "--cflags", "--libs", "gloo_rocm"
        flags = shlex.split(os.environ["CXXFLAGS"] + " " + run(*query, PKG_CONFIG_PATH=str(path)))
        program = self.work / "train_step"
        run(os.environ["CXX"], "-std=c++20", EXAMPLES / "train_step.cc", *flags, "-o", program)
        self.check_two_ranks(program, LD_LIBRARY_PATH=str(path.parent))

    def test_licence_is_installed(self):
        self.assertIn("MIT License", self.installed("LICENSE").read_text())

    if os.environ["HAS_BENCHMARK"] == "1":

        def test_benchmark_runs_from_the_prefix(self):
            flags = "--ranks", "2", "--memory", "auto", "--sizes", "8:64"
            run(self.installed("gloo-rocm-bench"), *flags, GLOO_SOCKET_IFNAME="lo")


if __name__ == "__main__":
    unittest.main()
