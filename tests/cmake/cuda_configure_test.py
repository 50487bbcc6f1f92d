"""Which compilers an NVIDIA build uses."""

import os
import unittest

from commands import run
from projects import CMAKE, Project, write_script

NVCC = os.environ["NVCC"]
FLAGS = "-DUSE_CUDA=ON", "-DGLOO_ROCM_ARCH=sm_90"


class Toolchain(Project):
    def test_the_host_compiler_is_remembered_and_another_nvcc_is_refused(self):
        used = self.work / "used"
        host = write_script(self.work / "c++", f'touch {used}; exec {os.environ["HOST"]} "$@"')
        self.assertRegex(self.configure(*FLAGS, CUDACXX=NVCC, CUDAHOSTCXX=host), "^ok: ")
        used.unlink()
        run(CMAKE, self.build)
        self.assertTrue(used.exists())

        other = write_script(self.work / "nvcc", f'exec {NVCC} "$@"')
        output = self.configure(f"-DCUDACXX={other}")
        self.assertRegex(output, f"^error: .*uses {NVCC}. To build with {other}, start in an empty")


if __name__ == "__main__":
    unittest.main()
