"""HIP 5 and 6 define __noinline__ as nothing, which breaks headers of GCC 13 and later."""

import os
import re
import unittest
from pathlib import Path

from commands import directory_for, install_and_move, is_stub, run
from projects import write

HAS_COMPAT = os.environ["HAS_COMPAT"] == "1"
HIP = "hip/hip_runtime_api.h"
EMPTY_ATTRIBUTE = re.compile(r"\[\[__gnu__::\s*\]\]")

# These wrappers give the library of an older GCC what the library of a later GCC has.
WRAPPERS = {
    "format": "[[__gnu__::__noinline__]] void as_in_format();",
    "stacktrace": "[[__gnu__::__noinline__]] void as_in_stacktrace();",
    "chrono": "#include <format>",
}


class Noinline(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = directory_for(cls)
        include = install_and_move(cls.work) / "include"
        cls.roots = include, include / "gloo_rocm_compat"
        for name, text in WRAPPERS.items():
            real = f"#if __has_include_next(<{name}>)\n#include_next <{name}>\n#endif\n"
            write(cls.work / "wrappers" / name, f"#pragma once\n{text}\n{real}")

    def preprocess(self, *headers, flags=("-std=c++20",)):
        source = write(self.work / "user.cc", "".join(f"#include <{name}>\n" for name in headers))
        paths = [f"-I{root}" for root in (*self.roots, os.environ["SOURCE_DIR"])]
        paths += "-isystem", self.work / "wrappers", "-idirafter", os.environ["HIP_INCLUDE_DIR"]
        return run(os.environ["CXX"], "-E", "-P", "-D__HIP_PLATFORM_AMD__", *paths, *flags, source)

    def breaks(self, *headers, **options):
        return bool(EMPTY_ATTRIBUTE.search(self.preprocess(*headers, **options)))

    def definition_after(self, *headers):
        macros = self.preprocess(*headers, flags=("-std=c++20", "-dM"))
        return re.findall(r"^#define __noinline__\b.*", macros, re.MULTILINE)

    def test_hip_alone_breaks_the_header_exactly_if_it_defines_the_macro(self):
        self.assertEqual(self.breaks(HIP, "chrono"), bool(self.definition_after(HIP)))

    def test_the_gpu_library_may_include_anything_after_hip(self):
        self.assertFalse(self.breaks("gloo_rocm/hip/runtime.h", *WRAPPERS))

    def test_every_installed_header_may_follow_hip(self):
        own, compat = self.roots
        names = [path.relative_to(own) for path in own.glob("gloo_rocm/*.h")]
        names += [path.relative_to(compat) for path in compat.rglob("*.h") if not is_stub(path)]
        # This header refuses to compile in a build without Redis.
        names = [name for name in names if name.name != "redis_store.h"]
        self.assertIn(Path("gloo_rocm/gloo_rocm.h"), names)
        write(self.work / "wrappers/mpi.h")  # This saves finding the real header.
        self.assertEqual([name for name in names if self.breaks(HIP, name)], [])

    def test_the_program_keeps_the_macro_as_hip_defined_it(self):
        orders = [(HIP, "gloo_rocm/gloo_rocm.h")]
        if HAS_COMPAT:
            orders += [(HIP, "gloo/hip.h"), ("gloo/hip.h", HIP)]
        for headers in orders:
            with self.subTest(headers):
                self.assertEqual(self.definition_after(*headers), self.definition_after(HIP))

    if HAS_COMPAT:

        def test_the_standard_headers_may_follow_gloos_hip_header(self):
            self.assertFalse(self.breaks("gloo/hip.h", "chrono", "format"))
            self.assertFalse(self.breaks("gloo/hip.h", *WRAPPERS, flags=("-std=c++2b",)))


if __name__ == "__main__":
    unittest.main()
