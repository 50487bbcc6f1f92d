"""A library that stands in for the system's RCCL, and a program that says which one it loaded."""

import os

from commands import run
from projects import link, write

CC = os.environ["CC"]
SONAME = os.environ["SONAME"]

# What the program prints with each library.
OURS = "22707\n"
OTHER = "1\n"

PROGRAM = """
#include <rccl/rccl.h>
#include <stdio.h>
int main(void) {
  int version = 0;
  ncclGetVersion(&version);
  printf("%d\\n", version);
  return 0;
}
"""


def make_library(directory, soname=SONAME):
    source = write(directory / "other.c", "int ncclGetVersion(int* v) { *v = 1; return 0; }\n")
    library = link(directory / soname.rpartition(".")[0], soname).with_name(soname)
    run(CC, "-shared", "-fPIC", f"-Wl,-soname,{soname}", source, "-o", library)
    return library


def make_program(directory):
    """Its DT_RPATH leads to the other library, and comes before LD_LIBRARY_PATH."""
    library = make_library(directory)
    source = write(directory / "program.c", PROGRAM)
    headers = f"-I{os.environ['SOURCE_DIR']}/rccl/include"
    rpath = f"-Wl,--disable-new-dtags,-rpath,{directory}"
    run(CC, headers, source, library, rpath, "-o", directory / "program")
    return directory / "program"
