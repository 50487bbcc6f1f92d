"""What the shared libraries export, and what the CPU library needs."""

import os
import re
import unittest
from pathlib import Path

from commands import run


def exports(library):
    listing = run(os.environ["NM"], "--dynamic", "--defined-only", "--demangle", library)
    return [line.split(maxsplit=2)[2] for line in listing.splitlines()]


def public_symbols():
    """Matches the functions that the headers mark for export, and the marked classes' members."""
    headers = "".join(path.read_text() for path in Path(os.environ["HEADERS"]).glob("*.h"))
    classes = "|".join(re.findall(r"class GLOO_ROCM_API (\w+)", headers))
    functions = "|".join(re.findall(r"^GLOO_ROCM_API .*?(\w+)\(", headers, re.MULTILINE))
    return re.compile(
        rf"(typeinfo|typeinfo name|vtable) for gloo_rocm::({classes})$"
        rf"|gloo_rocm::(({classes})(<[\w:]+>)?::[^:(\[]+|(tools::)?({functions}))(\[abi:\w+\])?\("
    )


class Exports(unittest.TestCase):
    def test_only_the_public_api_is_exported(self):
        public = public_symbols()
        symbols = exports(os.environ["LIBRARY"])
        self.assertIn("gloo_rocm::version()", symbols)
        self.assertEqual([symbol for symbol in symbols if not public.match(symbol)], [])

    def test_cpu_library_needs_no_gpu_library_and_no_mpi(self):
        headers = run(os.environ["OBJDUMP"], "--private-headers", os.environ["LIBRARY"])
        needed = " ".join(re.findall(r"NEEDED +(\S+)", headers))
        self.assertIn("libc.", needed)
        self.assertNotRegex(needed, "hip|hsa|cuda|mpi")

    if os.environ["BENCH"]:

        def test_the_benchmark_measures_the_shared_library_and_no_copy_of_it(self):
            imports = run(os.environ["NM"], "-D", "-u", "--demangle", os.environ["BENCH"])
            self.assertIn("gloo_rocm::Calls<void>::allreduce(", imports)

    if os.environ["MPI_LIBRARY"]:

        def test_mpi_library_exports_one_function_and_the_errors_it_throws(self):
            symbols = exports(os.environ["MPI_LIBRARY"])
            public = public_symbols()
            self.assertEqual([symbol for symbol in symbols if not public.match(symbol)], [])
            functions = [symbol.split("(")[0] for symbol in symbols if "(" in symbol]
            self.assertEqual(functions, ["gloo_rocm::from_mpi"])

    if os.environ["GPU_LIBRARY"]:

        def test_gpu_library_exports_one_function(self):
            self.assertEqual(exports(os.environ["GPU_LIBRARY"]), ["gloo_rocm_device_backend"])


if __name__ == "__main__":
    unittest.main()
