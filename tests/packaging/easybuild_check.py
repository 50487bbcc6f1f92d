"""The easyconfig under eb: its style, its dependencies, and a whole installation."""

import re
import shutil
import unittest

import replay
from commands import run
from recipes import EASYCONFIG, VERSION

# Otherwise eb downloads a config.guess, which a CMake build does not use.
OFFLINE = "unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$0" "$@"'

# What the real modules of the toolchain load, and the programs that they bring.
LOADS = {
    "rompi": ["rocm-compilers", "OpenMPI"],
    "rocm-compilers": ["GCCcore", "binutils", "ROCm-LLVM"],
}
PROGRAMS = {
    "ROCm-LLVM": {"amdclang": "clang-19", "amdclang++": "clang++-19", "amdflang": "false"},
    "OpenMPI": {name: name for name in ("mpicc", "mpicxx")},
}


class Easyconfig(unittest.TestCase):
    def setUp(self):
        self.work = replay.make_scratch("easybuild")
        self.recipes = shutil.copytree(EASYCONFIG.parent, self.work / "recipes")
        replay.make_archive(self.work / "sources")
        self.eb("--inject-checksums")

    def eb(self, *flags):
        return run(
            *OFFLINE,
            *("eb", self.recipes / EASYCONFIG.name, f"--prefix={self.work}", *flags),
            *("--amdgcn-capabilities=gfx90a", "--disable-trace"),
            "--allow-use-as-root-and-accept-consequences",
            LMOD_CMD="/usr/share/lmod/lmod/libexec/lmod",
            MODULEPATH=str(self.work / "system"),
            TMPDIR=str(self.work),
            **replay.QUICK,
        )

    def needed_modules(self):
        """The modules that --robot would build first. It fails if any has no easyconfig."""
        plan = self.eb("--dry-run", f"--robot={self.recipes}")
        return [name for name in re.findall(r"module: (\S+)\)", plan) if "gloo_rocm" not in name]

    def write_modules(self):
        """Replaces the missing modules with this system's compilers and libraries."""
        modules = self.needed_modules()
        latest = {module.partition("/")[0]: module for module in modules}
        for module in modules:
            name, version = module.split("/")
            root = self.work / "roots" / module
            key = name.upper().replace("-", "MIN").replace("+", "PLUS")
            variables = {f"EBROOT{key}": root, f"EBVERSION{key}": version.partition("-")[0]}
            if name == "HIP":
                variables |= replay.split_rocm(root) | {"ROCM_PATH": root}
            for folder in "bin", "include", "lib":
                (root / folder).mkdir(parents=True, exist_ok=True)
            for alias, program in PROGRAMS.get(name, {}).items():
                replay.write_wrapper(root / "bin" / alias, program)

            lines = [f'load("{latest[other]}")' for other in LOADS.get(name, [])]
            lines += [f'setenv("{variable}", "{value}")' for variable, value in variables.items()]
            lines += [f'prepend_path("PATH", "{root}/bin")']
            lines += [f'prepend_path("LIBRARY_PATH", "{root}/lib")']
            file = self.work / "system" / f"{module}.lua"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("\n".join(lines) + "\n")

    def test_both_files_pass_the_checks_for_contributions(self):
        report = self.eb("--check-contrib", *self.recipes.glob("CLI11-*.eb"))
        self.assertEqual(report.count("[PASS]"), 4, report)

    def test_the_dependencies_resolve_without_conflict(self):
        self.assertIn("HIP/6.4.1-rocm-compilers-19.0.0-ROCm-6.4.1", self.needed_modules())
        self.assertIn("No conflicts", self.eb("--check-conflicts", f"--robot={self.recipes}"))

    def test_eb_builds_installs_and_passes_its_sanity_check(self):
        self.write_modules()
        self.eb(f"--robot-paths={self.recipes}:")
        self.assertTrue((self.work / f"modules/all/gloo_rocm/{VERSION}-rompi-2025a.lua").exists())
        (prefix,) = self.work.glob("software/gloo_rocm/*")
        lines = replay.check_installation(
            self, self.work, prefix / "bin/gloo-rocm-bench", prefix, "gfx90a"
        )
        self.assertIn(f"{self.work}/roots/HIP/", lines["GPU runtime"])
