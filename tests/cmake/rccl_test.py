"""Installs the library with RCCL's API, moves the prefix, and uses it from C."""

import os
import re
import shlex
import shutil
import tempfile
import unittest
from pathlib import Path

from commands import directory_for, install_and_move, run
from other_rccl import CC, OTHER, OURS, PROGRAM, SONAME, make_library
from projects import CMAKE, Project, write

SOURCE = Path(os.environ["SOURCE_DIR"])
HAS_CUDA = os.environ["HAS_CUDA"] == "1"

C_PROJECT = """
cmake_minimum_required(VERSION 3.21)
project(user C)
find_package(gloo_rocm_rccl REQUIRED)
find_package(gloo_rocm_rccl REQUIRED)
add_executable(program program.c)
target_link_libraries(program PRIVATE gloo_rocm::rccl)
install(TARGETS program DESTINATION .)
"""


def write_c_project(work):
    source = Path(tempfile.mkdtemp(dir=work))
    write(source / "CMakeLists.txt", C_PROJECT)
    write(source / "program.c", PROGRAM)
    return source


def build_with_cmake(work, package):
    """The program in its build tree, and the program once installed."""
    source = write_c_project(work)
    run(CMAKE, "-S", source, "-B", source / "build", f"-Dgloo_rocm_rccl_DIR={package}")
    run(CMAKE, "--build", source / "build")
    run(CMAKE, "--install", source / "build", "--prefix", source / "installed")
    return source / "build/program", source / "installed/program"


def build_with_pkg_config(work, source, directory):
    query = os.environ["PKG_CONFIG"], "--cflags", "--libs", "gloo_rocm_rccl"
    flags = shlex.split(run(*query, PKG_CONFIG_PATH=str(directory)))
    run(CC, "-std=c99", "-Wall", "-Wpedantic", "-Werror", source, *flags, "-o", work / source.stem)
    return work / source.stem


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = directory_for(cls).resolve()
        cls.prefix = install_and_move(cls.work)
        (cls.library,) = cls.prefix.rglob(SONAME)
        cls.libdir = cls.library.parent.parent

    def check_example(self, program):
        printed = run(program, GLOO_SOCKET_IFNAME="lo", GLOO_ROCM_TIMEOUT="60s", LD_LIBRARY_PATH="")
        self.assertEqual(printed.count("sums are right"), 4, printed)

    def test_names_of_rccl_are_only_in_directories_that_nothing_searches(self):
        name, version = ("nccl", 2) if HAS_CUDA else ("rccl", 1)
        headers = self.prefix / "include/gloo_rocm_rccl"
        expected = [self.libdir / f"gloo_rocm/lib{name}.so{end}" for end in ("", f".{version}")]
        expected += [headers / "rccl", headers / "rccl/rccl.h"] + [headers / "nccl.h"] * HAS_CUDA
        found = [path for path in self.prefix.rglob("*") if re.match("(lib)?[rn]ccl", path.name)]
        # Gloo has a header <gloo/nccl/nccl.h>.
        self.assertCountEqual([path for path in found if "gloo" not in path.parts], expected)

    def test_a_program_that_searches_the_prefix_first_keeps_the_systems_rccl(self):
        system = make_library(self.work / "system").parent
        write(system / "rccl/rccl.h", "#define IS_OTHER 1\nint ncclGetVersion(int*);\n")
        source = write(system / "program.c", PROGRAM + "int is_other = IS_OTHER;\n")
        paths = f"-I{self.prefix}/include", f"-I{system}", f"-L{self.libdir}", f"-L{system}"
        run(CC, source, *paths, "-lnccl" if HAS_CUDA else "-lrccl", "-o", system / "program")
        self.assertEqual(run(system / "program", LD_LIBRARY_PATH=f"{self.libdir}:{system}"), OTHER)

    def test_a_c_project_loads_it_even_after_installing(self):
        for program in build_with_cmake(self.work, self.libdir / "cmake/gloo_rocm_rccl"):
            self.assertEqual(run(program, LD_LIBRARY_PATH=""), OURS)

    def test_the_cmake_package_names_a_missing_library(self):
        without = shutil.ignore_patterns("lib*.so*", "*.a")
        prefix = shutil.copytree(self.prefix, self.work / "headers-only", ignore=without)
        package = prefix / self.libdir.relative_to(self.prefix) / "cmake/gloo_rocm_rccl"
        script = f'include("{package}/gloo_rocm_rccl-config.cmake")\n'
        script += 'message("${gloo_rocm_rccl_FOUND}: ${gloo_rocm_rccl_NOT_FOUND_MESSAGE}")\n'
        printed = run(CMAKE, "-P", write(self.work / "find.cmake", script))
        self.assertRegex(printed, f"^FALSE: .*{SONAME} is missing")

    def test_the_example_builds_with_pkg_config(self):
        source = SOURCE / "examples/allreduce.c"
        self.check_example(build_with_pkg_config(self.work, source, self.libdir / "pkgconfig"))

    def test_the_example_builds_with_the_other_examples(self):
        build = self.work / "examples"
        flags = f"-DCMAKE_PREFIX_PATH={self.prefix}", "-DCMAKE_DISABLE_FIND_PACKAGE_MPI=ON"
        run(CMAKE, "-S", SOURCE / "examples", "-B", build, *flags)
        run(CMAKE, "--build", build, "--target", "allreduce")
        self.check_example(build / "allreduce")

    def test_it_loads_the_core_of_its_own_prefix_or_contains_it(self):
        listing = run("ldd", self.library, LD_LIBRARY_PATH="")
        self.assertNotIn("not found", listing)
        found = [Path(path).resolve().parent for path in re.findall(r"gloo.* => (\S+)", listing)]
        self.assertEqual(found, [self.libdir] if os.environ["IS_SHARED"] == "1" else [])
        if os.environ["IS_SHARED"] == "1":
            self.assertNotRegex(listing, "libamdhip|libcuda|libmpi")

    def test_it_exports_the_headers_functions_and_only_names_of_rccl(self):
        listing = run(os.environ["NM"], "--dynamic", "--defined-only", "--demangle", self.library)
        symbols = {line.split(maxsplit=2)[2] for line in listing.splitlines()}
        self.assertEqual([name for name in symbols if not re.match("p?nccl|msccl", name)], [])
        header = (SOURCE / "rccl/include/rccl/rccl.h").read_text()
        declared = set(re.findall(r"\b(nccl\w+)\(", header))
        self.assertIn("ncclAllReduce", declared)
        self.assertEqual((declared | {f"p{name}" for name in declared}) - symbols, set())


@unittest.skipIf(os.environ["HAS_GPU"] == "1", "this is the same in every build")
class AbsoluteDirectories(Project):
    """As under Nix. The other library stands in for ours, which saves a build."""

    source = SOURCE

    def test_each_directory_is_used_as_it_is(self):
        out, binary, dev = (self.work / name for name in ("out", "it's bin", "dev"))
        features = "TCP_OPENSSL_LINK", "LIBUV", "REDIS", "MPI", "ROCM", "CUDA"
        output = self.configure(
            *(f"-DUSE_{feature}=OFF" for feature in features),
            *("-DBUILD_RCCL_COMPAT=ON", "-DCMAKE_SKIP_RPATH=ON", f"-DCMAKE_INSTALL_PREFIX={out}"),
            f"-DCMAKE_INSTALL_BINDIR={binary}",
            f"-DCMAKE_INSTALL_LIBDIR={out}/lib",
            f"-DCMAKE_INSTALL_INCLUDEDIR={dev}/include",
        )
        self.assertRegex(output, "^ok: ")
        make_library(self.build / "rccl")
        for component in "gloo_rocm_rccl", "gloo_rocm_rccl_dev":
            run(CMAKE, "--install", self.build, "--component", component)
        for name in "cmake", "pkgconfig":
            (out / "lib" / name).rename(dev / name)

        source = write(self.work / "program.c", PROGRAM)
        programs = build_with_cmake(self.work, dev / "cmake/gloo_rocm_rccl")
        for program in *programs, build_with_pkg_config(self.work, source, dev / "pkgconfig"):
            self.assertEqual(run(program, LD_LIBRARY_PATH=""), OTHER)
        preloaded = run(binary / "gloo-rocm-run", "printenv", "LD_PRELOAD", LD_PRELOAD="")
        self.assertEqual(preloaded, f"{out}/lib/gloo_rocm/{SONAME}\n")


if __name__ == "__main__":
    unittest.main()
