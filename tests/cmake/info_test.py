"""What gloo-rocm-bench --info says about this build, and about fake GPUs."""

import os
import re
import tempfile
import unittest
from pathlib import Path

from commands import run

# The test preloads these functions, so that they replace the runtime's functions.
RUNTIME = """
#include <hip/hip_runtime_api.h>
#include <cstdlib>
#include <cstring>
hipError_t hipGetDeviceCount(int* count) { *count = 1; return hipSuccess; }
hipError_t hipRuntimeGetVersion(int* version) {
  *version = std::getenv("VERSION") ? std::atoi(std::getenv("VERSION")) : HIP_VERSION;
  return hipSuccess;
}
hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int) {
  std::strcpy(properties->name, "Fake GPU");
  std::strcpy(properties->gcnArchName, std::getenv("ARCHITECTURE"));
  return hipSuccess;
}
"""
TARGETS = os.environ["TARGETS"].split(",")
PLATFORM = os.environ["PLATFORM"]


def info(**variables):
    """Maps each label to its lines."""
    lines = {}
    for line in run(os.environ["BENCH"], "--info", **variables).splitlines():
        label, _, text = line.partition(":")
        lines.setdefault(label, []).append(text.strip())
    return lines


class Info(unittest.TestCase):
    def test_each_optional_library_is_listed(self):
        lines = info()
        for label in ("TLS", "libuv", "Redis", "MPI"):
            present = os.environ[f"HAS_{label.upper()}"] == "1"
            self.assertRegex(lines[label][0], "^yes$" if present else "^no .*-DUSE_")

    def test_libfabrics_providers_and_cards_are_listed(self):
        lines = info(FI_PROVIDER="tcp")
        if os.environ["HAS_LIBFABRIC"] == "0":
            self.assertRegex(lines["libfabric"][0], "^no .*-DUSE_LIBFABRIC")
            return
        self.assertRegex(lines["libfabric"][0], r"^\d+\.\d+ in /.*libfabric")
        self.assertIn("tcp", lines["Providers"][0].split(", "))
        self.assertRegex("\n".join(lines["Card"]), r"(?m)^lo \(tcp.*, 127.0.0.1, no RDMA\)$")

    def test_interfaces_and_the_choice_among_them_are_listed(self):
        lines = info(GLOO_SOCKET_IFNAME="lo")
        self.assertIn("lo (127.0.0.1)", lines["Interface"])
        self.assertIn("127.0.0.1", lines["Selected"][0])

    def test_a_choice_that_matches_no_interface_is_a_problem(self):
        self.assertRegex(info(GLOO_SOCKET_IFNAME="eht0")["Problem"][-1], "eht0.* lo ")

    def test_gpu_build_is_described(self):
        lines = info()
        if not PLATFORM:
            self.assertRegex(lines["GPU library"][0], "^none: .*-DUSE_ROCM=ON")
            return
        targets = re.escape(", ".join(TARGETS))
        self.assertRegex(lines["Built for"][0], rf"^{targets} with {PLATFORM} \d+\.\d$")
        self.assertTrue("GPU 0" in lines or "cannot find a GPU" in lines["GPUs"][0], lines)


@unittest.skipUnless(PLATFORM == "HIP", "needs a build for AMD GPUs")
class FakeGpu(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        directory = tempfile.TemporaryDirectory()
        cls.addClassCleanup(directory.cleanup)
        source = Path(directory.name, "runtime.cc")
        source.write_text(RUNTIME)
        cls.runtime = source.with_suffix(".so")
        flags = "-shared", "-fPIC", "-w", "-D__HIP_PLATFORM_AMD__", "-I"
        run(os.environ["CXX"], *flags, os.environ["HIP_INCLUDE_DIR"], source, "-o", cls.runtime)

    def info(self, architecture, **variables):
        variables |= {"LD_PRELOAD": str(self.runtime), "GLOO_SOCKET_IFNAME": "lo"}
        return info(ARCHITECTURE=architecture, **variables)

    def test_a_gpu_that_fits_is_no_problem(self):
        lines = self.info(TARGETS[0])
        self.assertEqual(lines["GPU 0"], [f"Fake GPU ({TARGETS[0]})"])
        self.assertRegex(lines["GPU runtime"][0], rf"^HIP \d+\.\d+ in {self.runtime}$")
        self.assertNotIn("Problem", lines)

    @unittest.skipIf("amdgcnspirv" in TARGETS, "SPIR-V fits every GPU")
    def test_a_gpu_without_code_is_given_the_setting_that_adds_it(self):
        (problem,) = self.info("gfx700:xnack-")["Problem"]
        self.assertIn(f'-DGLOO_ROCM_ARCH="{";".join(TARGETS)};gfx700"', problem)

    def test_an_older_runtime_is_a_problem(self):
        (problem,) = self.info(TARGETS[0], VERSION="40500000")["Problem"]
        self.assertRegex(problem, "but HIP 4.5 was loaded.*LD_LIBRARY_PATH")


if __name__ == "__main__":
    unittest.main()
