"""The GPU library refuses a core of another build, and the build ID follows the shared headers."""

import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[4]
GPU_LIBRARY = Path(os.environ["GPU_LIBRARY"])
SKIPPED = 77

PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(header_hash NONE)
include(gloo_rocm/hip/HeaderHash.cmake)
gloo_rocm_hash_shared_headers(hash "${PROJECT_SOURCE_DIR}")
file(WRITE "${PROJECT_BINARY_DIR}/hash" ${hash})
"""


def run_core(name: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [GPU_LIBRARY.with_name(name)], capture_output=True, text=True, check=False
    )


class Loading(unittest.TestCase):
    def assert_refused(self, name: str) -> None:
        result = run_core(name)
        if result.returncode == SKIPPED:
            self.skipTest(result.stdout)
        self.assertEqual(result.returncode, 1, result.stdout)
        self.assertIn(f"{GPU_LIBRARY} is from another build", result.stdout)
        self.assertIn(str(GPU_LIBRARY.with_name(name)), result.stdout)
        self.assertIn("Install both from one build", result.stdout)

    def test_a_core_of_the_same_build_is_accepted(self) -> None:
        result = run_core("core_same_build")
        self.assertEqual(result.returncode, 0, result.stdout)
        self.assertIn("gfx90a", result.stdout)

    def test_a_core_from_other_headers_is_refused(self) -> None:
        self.assert_refused("core_other_headers")

    def test_a_core_whose_containers_have_another_layout_is_refused(self) -> None:
        self.assert_refused("core_debug_containers")


class SourceCopy:
    """A copy of the library's sources, in a project that only computes the hash."""

    def __init__(self, root: Path) -> None:
        self.root = root
        for folder in ("include", "support", "transport", "gloo_rocm"):
            shutil.copytree(ROOT / folder, root / folder)
        (root / "CMakeLists.txt").write_text(PROJECT)
        self.configure()

    def _cmake(self, *arguments: str) -> None:
        subprocess.run(
            [os.environ["CMAKE"], *arguments], cwd=self.root, stdout=subprocess.DEVNULL, check=True
        )

    def configure(self, *flags: str) -> None:
        self._cmake("-S", ".", "-B", "build", *flags)

    def hash_after_build(self) -> str:
        self._cmake("--build", "build")
        return (self.root / "build/hash").read_text()

    def append(self, name: str, line: str) -> None:
        """The build notices the edit only if its time is later than that of the last CMake run."""
        path = self.root / name
        with path.open("a") as file:
            file.write(line + "\n")
        last_run = max(each.stat().st_mtime_ns for each in (self.root / "build").rglob("*"))
        while path.stat().st_mtime_ns <= last_run:
            time.sleep(0.01)
            path.touch()


class HeaderHash(unittest.TestCase):
    def copy_sources(self) -> SourceCopy:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        return SourceCopy(Path(directory.name))

    def test_it_is_the_same_in_any_directory(self) -> None:
        first, second = self.copy_sources(), self.copy_sources()
        self.assertEqual(first.hash_after_build(), second.hash_after_build())

    def test_a_plain_build_follows_an_edit_to_any_shared_header(self) -> None:
        copy = self.copy_sources()
        hashes = [copy.hash_after_build()]
        (copy.root / "gloo_rocm/core/new.h").touch()
        for name, line in (
            ("gloo_rocm/core/workspace.h", "struct Added {};"),
            ("gloo_rocm/plan/tiling.h", "struct Added {};"),
            ("include/gloo_rocm/buffer.h", "struct Added {};"),
            ("gloo_rocm/hip/backend.cc", '#include "gloo_rocm/core/new.h"'),
            ("gloo_rocm/core/new.h", "struct Added {};"),
        ):
            copy.append(name, line)
            hashes.append(copy.hash_after_build())
            self.assertNotIn(hashes[-1], hashes[:-1], name)

    def test_code_that_is_not_shared_does_not_count(self) -> None:
        copy = self.copy_sources()
        before = copy.hash_after_build()
        for name in ("gloo_rocm/hip/kernels.h", "include/gloo_rocm/communicator.h"):
            copy.append(name, "struct Added {};")
        self.assertEqual(copy.hash_after_build(), before)

    def test_a_feature_counts_only_if_a_shared_header_tests_it(self) -> None:
        copy = self.copy_sources()
        copy.append("gloo_rocm/core/workspace.h", "#if GLOO_ROCM_HAS_TLS\n#endif")
        before = copy.hash_after_build()
        copy.configure("-DGLOO_ROCM_HAS_REDIS=ON")
        self.assertEqual(copy.hash_after_build(), before)
        copy.configure("-DGLOO_ROCM_HAS_TLS=ON")
        self.assertNotEqual(copy.hash_after_build(), before)


if __name__ == "__main__":
    unittest.main()
