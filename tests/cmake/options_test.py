"""What the options of the whole project do while it is configured."""

import json
import os
import unittest
from pathlib import Path

from projects import Project, write

PACKAGES = {
    "USE_TCP_OPENSSL_LINK": "libssl-dev",
    "USE_LIBFABRIC": "libfabric-dev",
    "USE_LIBUV": "libuv1-dev",
    "USE_REDIS": "libhiredis-dev",
    "USE_MPI": "libopenmpi-dev",
}
OFF = [f"-D{option}=OFF" for option in (*PACKAGES, "USE_ROCM", "USE_CUDA")]


class Options(Project):
    source = Path(os.environ["SOURCE_DIR"])

    def configure_bare(self, *flags):
        """On a system that has only the libraries which the test has put in its directory."""
        modes = (f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "LIBRARY"))
        no_mpi = "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON"
        return self.configure(*OFF, f"-DCMAKE_FIND_ROOT_PATH={self.work}", *modes, no_mpi, *flags)

    def test_a_missing_library_is_fatal_if_required_and_else_listed(self):
        for option, package in PACKAGES.items():
            with self.subTest(option):
                output = self.configure_bare(f"-D{option}= on")
                self.assertRegex(output, f"^error: .*{option} is on, .*{package}")
        output = self.configure_bare(*(f"-U{option}" for option in PACKAGES))
        for option, package in PACKAGES.items():
            self.assertRegex(output, rf"^ok: .*{option} no: [^:]*not found \(Debian: {package}\)")
        self.assertRegex(self.configure_bare("-DUSE_MPI=maybe"), "^error: .*USE_MPI=maybe")

    def test_gloos_options_for_what_does_not_exist_are_refused(self):
        for option in "USE_IBVERBS", "USE_TCP_OPENSSL_LOAD":
            with self.subTest(option):
                output = self.configure_bare("-UUSE_IBVERBS", f"-D{option}=ON")
                self.assertRegex(output, f"^error: .*{option} is on, but")

    def test_shared_libuv_and_any_later_openssl_are_detected(self):
        usr = self.work / "usr"
        write(usr / "include/uv.h")
        write(usr / "include/uv/version.h", "#define UV_VERSION_MAJOR 1\n")
        write(usr / "include/openssl/ssl.h")
        write(usr / "include/openssl/opensslv.h", '# define OPENSSL_VERSION_STR "9.1.0"\n')
        for name in "libuv.a", "libuv_a.a", "libuv.so", "libssl.so", "libcrypto.so":
            write(usr / "lib" / name)
        output = self.configure_bare("-UUSE_LIBUV", "-DUSE_TCP_OPENSSL_LINK=auto")
        self.assertRegex(output, f"^ok: .*yes: OpenSSL 9.1.0.* yes: LibUV 1, {usr}/lib/libuv.so ")

    def compile_commands(self, *flags):
        output = self.configure(*OFF, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", *flags)
        self.assertRegex(output, "^ok: ")
        entries = json.loads((self.build / "compile_commands.json").read_text())
        return {entry["file"]: entry["command"].split() for entry in entries}

    def test_each_folder_is_compiled_as_one_file_unless_that_is_turned_off(self):
        source = str(self.source / "support/parse.cc")
        self.assertNotIn(source, self.compile_commands())
        self.assertIn(source, self.compile_commands("-DCMAKE_UNITY_BUILD=OFF"))

    if os.environ["HAS_BENCHMARK"] == "1":

        def test_a_distributions_optimisation_level_reaches_all_but_the_vector_kernels(self):
            flags = "-DBUILD_BENCHMARK=ON", "-DCMAKE_BUILD_TYPE=None", "-DCMAKE_CXX_FLAGS=-Os"
            for file, words in self.compile_commands(*flags).items():
                levels = [word for word in words if word.startswith("-O")]
                is_kernel = any(word.startswith("-DGLOO_ROCM_FIND_KERNEL") for word in words)
                self.assertEqual(levels[-1], "-O2" if is_kernel else "-Os", file)

    def test_a_subproject_looks_for_nothing_that_is_off_and_leaves_its_parent_alone(self):
        lines = (
            "cmake_minimum_required(VERSION 3.21)",
            "project(parent CXX)",
            f'add_subdirectory("{self.source}" gloo_rocm)',
            "get_target_property(type gloo_rocm::rccl TYPE)",
            'set(settings "${BUILD_SHARED_LIBS}${CMAKE_BUILD_TYPE}${CMAKE_UNITY_BUILD}")',
            'message(STATUS "parent: [${settings}]")',
        )
        self.source = write(self.work / "parent/CMakeLists.txt", "\n".join(lines)).parent
        output = self.configure(*OFF, "-DBUILD_RCCL_COMPAT=ON", CMAKE_BUILD_TYPE="")
        self.assertRegex(output, r"^ok: .*parent: \[\]")
        self.assertTrue((self.build / "gloo_rocm/gloo-rocm-run").exists())
        cache = (self.build / "CMakeCache.txt").read_text()
        self.assertNotRegex(cache, "\n(OPENSSL|LibUV|Hiredis|MPI|CUDA|HIP|ROCM|GLOO_ROCM_HIP)")


if __name__ == "__main__":
    unittest.main()
