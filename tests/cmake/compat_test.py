"""Installs the build, moves the prefix, and builds programs that were written for Gloo."""

import os
import shlex
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import directory_for, install_and_move, run

CMAKE = os.environ["CMAKE"]
CXX = (os.environ["CXX"], *shlex.split(os.environ["CXXFLAGS"]))
IS_SHARED = os.environ["IS_SHARED"] == "1"
HAS_ROCM = os.environ["HAS_ROCM"] == "1"
REPLACES_GLOO = os.environ["REPLACES_GLOO"] == "1"
GLOOS_EXAMPLE = Path("/usr/share/doc/libgloo-dev/examples/example1.cc")

# This program compiles only against gloo_rocm's headers, and links only with its library.
PROGRAM = """
namespace gloo { class Context; namespace rendezvous { class Store; } }
#include <gloo/allreduce_ring.h>
#include <gloo/config.h>
static_assert(GLOO_ROCM_COMPAT && __cplusplus == 201402L, "");
int main() {
  int a = 1, b = 2;
  gloo::AllreduceRing<int>(std::make_shared<gloo::Context>(0, 1), {&a, &b}, 1).run();
  std::cout << a << b;
}
"""


class Compat(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = directory_for(cls)
        cls.prefix = install_and_move(cls.work)
        (pkg_config,) = cls.prefix.rglob("gloo_rocm_compat.pc")
        cls.lib = pkg_config.parent.parent
        cls.headers = cls.prefix / "include" / "gloo_rocm_compat"

    def check_cmake_project(self, lines):
        source = Path(tempfile.mkdtemp(dir=self.work))
        (source / "main.cc").write_text(PROGRAM)
        (source / "CMakeLists.txt").write_text(
            "cmake_minimum_required(VERSION 3.21)\nproject(user CXX)\nset(CMAKE_CXX_STANDARD 14)\n"
            f"add_executable(main main.cc)\n{lines}\n"
        )
        build = source / "build"
        run(CMAKE, "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}")
        run(CMAKE, "--build", build)
        self.assertEqual(run(build / "main"), "33")

    @unittest.skipUnless(GLOOS_EXAMPLE.exists(), "needs the example of Debian's libgloo-dev")
    def test_gloos_example_builds_with_pkg_config(self):
        query = os.environ["PKG_CONFIG"], "--cflags", "--libs", "gloo_rocm_compat"
        flags = shlex.split(run(*query, PKG_CONFIG_PATH=str(self.lib / "pkgconfig")))
        program = self.work / "example"
        run(*CXX, "-std=c++14", GLOOS_EXAMPLE, *flags, "-o", program)

        # The example's ranks meet in /tmp, and leave a file there.
        before = set(Path("/tmp").glob("gloo_[0-9]*"))
        variables = {"SIZE": "3", "PREFIX": self.work.name, "LD_LIBRARY_PATH": str(self.lib)}
        with ThreadPoolExecutor(3) as pool:
            outputs = list(pool.map(lambda rank: run(program, RANK=rank, **variables), "012"))
        new = set(Path("/tmp").glob("gloo_[0-9]*")) - before
        if len(new) == 1:
            new.pop().unlink()
        for output in outputs:
            self.assertRegex(output, r"Output: \n.* = 0\n.* = 3\n.* = 6\n.* = 9\n$")

    if IS_SHARED:

        def test_the_library_exports_none_of_gloos_own_symbols(self):
            library = self.lib / "libgloo_rocm_compat.so"
            listing = run(os.environ["NM"], "--dynamic", "--defined-only", "--demangle", library)
            symbols = [line.split(maxsplit=2)[2] for line in listing.splitlines()]
            self.assertIn("gloo::compat::connect_alone()", symbols)
            self.assertEqual([s for s in symbols if not s.startswith("gloo::compat::")], [])

    if HAS_ROCM:

        def test_all_headers_are_strict_cxx14_with_hip(self):
            names = (path.relative_to(self.headers) for path in self.headers.rglob("*.h"))
            optional = ("gloo/mpi/context.h", "gloo/rendezvous/redis_store.h")
            source = self.work / "all.cc"
            source.write_text(
                "".join(f"#include <{name}>\n" for name in names if str(name) not in optional)
                + "template class gloo::HipAllreduceBcube<gloo::float16>;\n"
            )
            flags = "-std=c++14", "-pedantic-errors", "-fsyntax-only", "-D__HIP_PLATFORM_AMD__"
            includes = "-I", self.headers, "-idirafter", os.environ["HIP_INCLUDE_DIR"]
            self.assertEqual(run(*CXX, *flags, *includes, source), "")

    if REPLACES_GLOO:

        def test_find_package_gloo_finds_it(self):
            libraries = "${GLOO_HIP_LIBRARIES}" if HAS_ROCM else "${GLOO_LIBRARIES}"
            self.check_cmake_project(
                f"find_package(Gloo 0.5 REQUIRED)\ntarget_link_libraries(main {libraries})"
            )

        @unittest.skipUnless(IS_SHARED, "PyTorch imports only shared libraries")
        def test_a_finder_like_pytorchs_needs_only_the_one_library(self):
            self.check_cmake_project(
                "find_path(include gloo/common/common.h REQUIRED)\n"
                f"find_library(library {'gloo_hip' if HAS_ROCM else 'gloo'} REQUIRED)\n"
                "add_library(gloo SHARED IMPORTED)\n"
                "set_target_properties(gloo PROPERTIES IMPORTED_LOCATION ${library})\n"
                "target_include_directories(main PRIVATE ${include})\n"
                "target_link_libraries(main gloo)"
            )

    else:

        def test_find_package_gives_the_target(self):
            self.check_cmake_project(
                "find_package(gloo_rocm REQUIRED COMPONENTS compat)\n"
                "target_link_libraries(main gloo_rocm::compat)"
            )

        def test_nothing_is_installed_where_gloo_has_its_files(self):
            self.assertFalse((self.prefix / "include" / "gloo").exists())
            for pattern in ("libgloo.*", "Gloo*"):
                self.assertEqual(list(self.prefix.rglob(pattern)), [])


if __name__ == "__main__":
    unittest.main()
