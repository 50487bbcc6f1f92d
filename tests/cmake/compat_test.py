"""Installs the build, moves the prefix, and builds programs that were written for Gloo."""

import json
import os
import shlex
import shutil
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from commands import attempt, directory_for, install_and_move, is_stub, run
from projects import Project, write

CMAKE = os.environ["CMAKE"]
CXX = (os.environ["CXX"], *shlex.split(os.environ["CXXFLAGS"]))
IS_SHARED = os.environ["IS_SHARED"] == "1"
HAS_ROCM = os.environ["HAS_ROCM"] == "1"
REPLACES_GLOO = os.environ["REPLACES_GLOO"] == "1"
HAS_STUBS = os.environ["HAS_STUBS"] == "1"
GLOOS_HEADERS = Path("/usr/include/gloo")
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

# A binding generator deduces a function's parameters from its address.
BINDING = """
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/hash_store.h>
#include <gloo/rendezvous/prefix_store.h>
using namespace gloo::rendezvous;
using Device = std::shared_ptr<gloo::transport::Device>;

template <class Class, class First, class... Rest> First first_of(void (Class::*)(First, Rest...));
using Parameter = decltype(first_of(&Context::connectFullMesh));
static_assert(std::is_same<Parameter, std::shared_ptr<Store>>::value, "");

void call(Context& context, Device& device, Store& base, HashStore& derived) {
  context.connectFullMesh(base, device);
  context.connectFullMesh(derived, device);
  context.connectFullMesh(std::make_shared<HashStore>(), device);
  context.connectFullMesh(std::make_shared<PrefixStore>("prefix", derived), device);
}
static_assert(!std::is_constructible<PrefixStore, std::string, HashStore&&>::value, "dangles");
"""

# Like Horovod, it sets no option of gloo_rocm's, chooses the ABI through the target, and gets a
# target for the other ABI from a copy of the directory in which it renames the target.
VENDORING_PROJECT = """
cmake_minimum_required(VERSION 3.13)
project(user CXX)
set(CMAKE_CXX_STANDARD 14)
set(vendored "${PROJECT_SOURCE_DIR}/third_party")

add_subdirectory(third_party/gloo)
target_compile_definitions(gloo PRIVATE _GLIBCXX_USE_CXX11_ABI=1)
add_executable(new_abi main.cc)
target_link_libraries(new_abi gloo)

file(COPY "${vendored}/gloo/" DESTINATION "${vendored}/second")
file(READ "${vendored}/second/gloo/CMakeLists.txt" text)
string(REPLACE "gloo " "renamed " text "${text}")
file(WRITE "${vendored}/second/gloo/CMakeLists.txt" "${text}")
add_subdirectory(third_party/second)
add_executable(old_abi main.cc)
target_link_libraries(old_abi renamed)
foreach(target renamed old_abi)
  target_compile_definitions(${target} PRIVATE _GLIBCXX_USE_CXX11_ABI=0)
endforeach()
"""

# Strings cross into the library here, so the program links only if the two have one ABI.
TWO_RANKS = """
#include <gloo/allreduce_ring.h>
#include <gloo/config.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>
#include <thread>
static_assert(GLOO_ROCM_COMPAT && __cplusplus == 201402L, "");
int main(int, char** arguments) {
  int values[] = {1, 2};
  const auto run = [&](int rank) {
    gloo::rendezvous::FileStore store(arguments[1]);
    auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
    auto context = std::make_shared<gloo::rendezvous::Context>(rank, 2);
    context->connectFullMesh(store, device);
    gloo::AllreduceRing<int>(context, {&values[rank]}, 1).run();
  };
  std::thread other(run, 1);
  run(0);
  other.join();
  std::cout << values[0] << values[1];
}
"""


class Vendored(Project):
    def setUp(self):
        super().setUp()
        self.source = write(self.work / "user/CMakeLists.txt", VENDORING_PROJECT).parent
        write(self.source / "main.cc", TWO_RANKS)
        unneeded = shutil.ignore_patterns(".*", "build", "build-*", "result*", "docs", "tests")
        shutil.copytree(os.environ["SOURCE_DIR"], self.source / "third_party/gloo", ignore=unneeded)

    def test_each_target_gives_its_sources_the_abi_and_its_user_the_headers(self):
        self.assertRegex(self.configure("-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"), "^ok: ")
        entries = json.loads((self.build / "compile_commands.json").read_text())
        users = [entry["command"] for entry in entries if "third_party" not in entry["file"]]
        self.assertEqual(["gloo/compat/include" in command for command in users], [True, True])
        sources = [entry["command"] for entry in entries if "third_party" in entry["file"]]
        self.assertGreater(len(sources), 100)
        for command in sources:
            abis = [word[-1] for word in command.split() if "USE_CXX11_ABI" in word]
            self.assertEqual(abis, ["0" if "renamed.dir" in command else "1"], command)

    def test_the_libraries_are_static_and_the_features_off_as_in_gloo(self):
        output = self.configure()
        self.assertRegex(output, "^ok: .*Libraries static")
        self.assertNotRegex(output, r"USE_\w+ (?!no: turned off)")

    # The target gloo is not built, since it only links the libraries that the other tests use.
    @unittest.skipIf(os.environ["HAS_GPU"] == "1", "would repeat the test of a build without GPU")
    def test_the_renamed_target_builds_and_runs(self):
        plain = {"CMAKE_BUILD_TYPE": "", "CMAKE_CXX_COMPILER_LAUNCHER": "", "CXXFLAGS": ""}
        self.assertRegex(self.configure("-DCMAKE_UNITY_BUILD=ON", **plain), "^ok: ")
        run(CMAKE, "--build", self.build, "--target", "old_abi", "--parallel", "2")
        self.assertEqual(run(self.build / "old_abi", tempfile.mkdtemp(dir=self.work)), "33")

    def test_the_stubs_can_be_turned_off(self):
        self.assertRegex(self.configure(), "^ok: ")
        self.assertEqual(len(list(self.build.rglob("gloo/cuda.h"))), 1)
        self.assertRegex(self.configure("-DGLOO_ROCM_HEADER_STUBS=OFF"), "^ok: ")
        self.assertEqual(list(self.build.rglob("gloo/cuda.h")), [])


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

    def check_syntax(self, text):
        source = write(self.work / "syntax.cc", text)
        return attempt(*CXX, "-std=c++14", "-fsyntax-only", "-I", self.headers, source).stdout

    def test_a_binding_can_take_the_address_of_connect_full_mesh(self):
        self.assertEqual(self.check_syntax(BINDING), "")

    if HAS_STUBS:

        def test_including_a_missing_header_is_an_error_that_names_it(self):
            for name in "transport/tcp/pair.h", "cuda.h", "hip_private.h":
                output = self.check_syntax(f"#include <gloo/{name}>\n")
                self.assertRegex(output, f"error: .*gloo_rocm has no <gloo/{name}>")

        @unittest.skipUnless(GLOOS_HEADERS.exists(), "needs the headers of Debian's libgloo-dev")
        def test_no_header_of_an_installed_gloo_can_be_reached(self):
            names = [path.relative_to(GLOOS_HEADERS) for path in GLOOS_HEADERS.rglob("*.h")]
            for root in [self.headers] + [self.prefix / "include"] * REPLACES_GLOO:
                self.assertEqual([n for n in names if not (root / "gloo" / n).exists()], [])

    if IS_SHARED:

        def test_the_library_exports_none_of_gloos_own_symbols(self):
            library = self.lib / "libgloo_rocm_compat.so"
            listing = run(os.environ["NM"], "--dynamic", "--defined-only", "--demangle", library)
            symbols = [line.split(maxsplit=2)[2] for line in listing.splitlines()]
            self.assertIn("gloo::compat::connect_alone()", symbols)
            self.assertEqual([s for s in symbols if not s.startswith("gloo::compat::")], [])

    if HAS_ROCM:

        def test_all_headers_are_strict_cxx14_with_hip(self):
            paths = (path for path in self.headers.rglob("*.h") if not is_stub(path))
            names = (path.relative_to(self.headers) for path in paths)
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
