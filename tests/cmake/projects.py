"""Configures projects in temporary directories, among files that stand in for other software."""

import os
import tempfile
import unittest
from pathlib import Path

from commands import attempt, run

CMAKE = os.environ["CMAKE"]


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def write_script(path, commands):
    write(path, f"#!/bin/sh\n{commands}\n").chmod(0o755)
    return path


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)
    return path


def make_own_runtime(prefix):
    """Makes a debug build of a HIP runtime that finds no GPU, with the build's HIP headers."""
    real = os.environ["HIP_LIBRARY"]
    link(prefix / "include/hip", Path(os.environ["HIP_INCLUDE_DIR"], "hip"))
    symbols = run(os.environ["NM"], "--dynamic", "--defined-only", real).splitlines()
    names = {line.split()[2].partition("@")[0] for line in symbols if " T " in line}
    code = "".join(f'extern "C" int {name}() {{ return 100; }}\n' for name in sorted(names))
    source = write(prefix / "own_runtime.cc", code)

    # With the system's soname, only the search path decides which of the two is loaded.
    headers = run(os.environ["OBJDUMP"], "--private-headers", real).split()
    soname = headers[headers.index("SONAME") + 1]
    library = link(prefix / "lib/libamdhip64.so", soname).with_name(soname)
    run(os.environ["CXX"], "-g", "-shared", "-fPIC", f"-Wl,-soname,{soname}", source, "-o", library)
    return library


class InDirectory(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.work = Path(directory.name).resolve()
        self.build = self.work / "build"


class Project(InDirectory):
    source = Path(__file__).with_name("tiny")

    def configure(self, *flags, **variables):
        """CMake's output on one line, after "ok: " or "error: "."""
        variables = {name: str(value) for name, value in variables.items()}
        result = attempt(CMAKE, "-S", self.source, "-B", self.build, *flags, **variables)
        return ("error: " if result.returncode else "ok: ") + " ".join(result.stdout.split())
