"""Builds the library as a subproject with one's own HIP runtime, and steps into that runtime."""

import os
import unittest

from commands import run
from projects import CMAKE, Project, make_own_runtime, write

PROJECT = f"""
cmake_minimum_required(VERSION 3.21)
project(user CXX)
add_subdirectory("{os.environ["SOURCE_DIR"]}" gloo_rocm)
add_executable(user user.cc)
target_link_libraries(user PRIVATE gloo_rocm::gloo_rocm)
"""
PROGRAM = """
#include <gloo_rocm/gloo_rocm.h>
int main() {
  float value = 1;
  auto comm = gloo_rocm::Communicator::from_environment();
  comm.allreduce(gloo_rocm::Buffer(&value, 1, gloo_rocm::DataType::float32).on_device(nullptr));
}
"""
COMMANDS = """
set breakpoint pending on
skip -rfunction ^std::
break device_count
run
next
step
where
"""


class Debugging(Project):
    def test_hip_path_chooses_the_runtime_that_is_loaded_and_stepped_into(self):
        runtime = make_own_runtime(self.work / "hip")
        self.source = write(self.work / "user/CMakeLists.txt", PROJECT).parent
        write(self.source / "user.cc", PROGRAM)
        off = (f"-DUSE_{name}=OFF" for name in ("TCP_OPENSSL_LINK", "LIBUV", "REDIS", "MPI"))
        flags = "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_UNITY_BUILD=ON", "-DGLOO_ROCM_ARCH=gfx90a"
        self.assertRegex(self.configure(*flags, *off, HIP_PATH=self.work / "hip"), "^ok: ")
        run(CMAKE, "--build", self.build)

        run(CMAKE, "--install", self.build, "--prefix", self.work / "prefix")
        for directory in self.build, self.work / "prefix":
            (library,) = directory.rglob("libgloo_rocm_hip.so.*.*.*")
            self.assertIn(f"=> {runtime} ", run("ldd", library))

        script = write(self.work / "commands", COMMANDS)
        gdb = "gdb", "--nx", "--batch", "--command", script, self.build / "user"
        job = {"RANK": "0", "WORLD_SIZE": "1", "GLOO_ROCM_STORE": f"file://{self.work}/store"}
        output = run(*gdb, DEBUGINFOD_URLS="", GLOO_SOCKET_IFNAME="lo", **job)
        self.assertRegex(output, r"#0 +hipGetDeviceCount .*own_runtime\.cc:\d+\n#1 .*/backend\.cc:")


if __name__ == "__main__":
    unittest.main()
