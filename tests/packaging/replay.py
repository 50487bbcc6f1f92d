"""What the checks that build a recipe have in common."""

import re
import shutil
from pathlib import Path

from commands import run
from recipes import HERE, ROOT, VERSION

QUICK = {"CMAKE_TOOLCHAIN_FILE": str(HERE / "quick.cmake")}
BENCHMARK_FLAGS = "--ranks", "2", "--sizes", "8,1M", "--iterations", "5"


def make_scratch(name):
    """An empty directory, which is the same on each run so that ccache can help."""
    directory = ROOT / "build-recipes" / name
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    return directory


def make_archive(directory: Path):
    """The archive of a release, but of the files as they are now, committed or not."""
    name = f"gloo_rocm-{VERSION}"
    archive = directory / f"{name}.tar.gz"
    directory.mkdir(exist_ok=True)
    listed = run("git", "-C", ROOT, "ls-files", "--cached", "--others", "--exclude-standard")
    files = [file for file in listed.splitlines() if (ROOT / file).exists()]
    run("tar", "-czf", archive, "-C", ROOT, f"--transform=s,^,{name}/,S", *files)
    return archive


def write_wrapper(script: Path, program):
    script.write_text(f'#!/bin/sh\nexec {shutil.which(program)} "$@"\n')
    script.chmod(0o755)


def split_rocm(prefix: Path):
    """The variables of a ROCm whose parts have a prefix each, made from this system's."""
    shutil.copytree("/usr/include/hip", prefix / "include/hip")
    (prefix / "lib").mkdir()
    for library in Path("/usr/lib").glob("*/libamdhip64.so*"):
        shutil.copy(library, prefix / "lib", follow_symlinks=False)
    (bitcode,) = Path("/usr/lib").glob("*/amdgcn/bitcode")
    resources = run("hipcc", "--offload-arch=gfx90a", "-print-resource-dir").splitlines()[-1]
    return {
        "HIP_PATH": str(prefix),
        "HIP_CLANG_PATH": str(Path(resources).parents[2] / "bin"),
        "HIP_DEVICE_LIB_PATH": str(bitcode),
    }


def describe(*benchmark):
    """What an installed benchmark says of its installation, line by line."""
    return dict(re.findall(r"^(\S.*?):? {2,}(.*)$", run(*benchmark, "--info"), re.MULTILINE))


def check_installation(test, work: Path, benchmark: Path, prefix: Path, target):
    """Checks an installation with every feature. `prefix` has its files for CMake."""
    lines = describe(benchmark)
    for feature in "TLS", "libuv", "Redis", "MPI":
        test.assertEqual(lines[feature], "yes", lines)
    test.assertRegex(lines["libfabric"], r"^\d.* in /")
    test.assertEqual(re.findall(r"gfx\w+", lines["Built for"]), [target])
    test.assertIn("1 MiB", run(benchmark, *BENCHMARK_FLAGS))

    build = work / "examples"
    package = next(prefix.glob("lib*/cmake/gloo_rocm"))  # Debian's CMake does not search lib64.
    run("cmake", "-S", ROOT / "examples", "-B", build, f"-Dgloo_rocm_DIR={package}")
    run("cmake", "--build", build, "--target", "data_parallel", "mpi_groups", "allreduce")
    test.assertIn("rank 0 of 1: loss", run(build / "data_parallel", RANK="0", WORLD_SIZE="1"))
    for launcher in [], [benchmark.with_name("gloo-rocm-run")]:
        test.assertEqual(run(*launcher, build / "allreduce").count("sums are right"), 4)
    return lines
