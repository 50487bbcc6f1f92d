"""Which files the build takes for ROCm, in a fake file tree. None of this needs ROCm."""

import unittest
from pathlib import Path

from commands import run
from projects import CMAKE, InDirectory, write, write_script

SETTINGS = "ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH", "HIP_DEVICE_LIB_PATH", "HIPCXX"
MULTIARCH = "riscv64-linux-gnu"


class RocmLocation(InDirectory):
    def locate(self, *definitions, **variables):
        """The runtime, compiler and device libraries, or else the lines of the complaint."""
        system = f"CMAKE_SYSROOT={self.work}", f"CMAKE_LIBRARY_ARCHITECTURE={MULTIARCH}"
        only = "CMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY", "CMAKE_FIND_ROOT_PATH_MODE_PROGRAM=NEVER"
        flags = (f"-D{definition}" for definition in (*system, *only, *definitions))
        variables = dict.fromkeys((*SETTINGS, "CMAKE_PREFIX_PATH", "PATH"), "") | variables
        variables = {name: str(value) for name, value in variables.items()}
        script = Path(__file__).with_name("print_rocm.cmake")
        output = run(CMAKE, *flags, "-P", script, **variables)
        return [line.strip() for line in output.splitlines()]

    def runtime(self, prefix, libdir="lib"):
        for header in "hip_runtime_api.h", "hip_version.h":
            write(self.work / prefix / "include/hip" / header)
        return str(write(self.work / prefix / libdir / "libamdhip64.so"))

    def program(self, path, commands=""):
        return str(write_script(self.work / path, commands))

    def bitcode(self, directory):
        return str(write(self.work / directory / "amdgcn/bitcode/ocml.bc").parent)

    def amd_release(self, prefix):
        self.program(f"{prefix}/bin/hipcc")
        compiler = self.program(f"{prefix}/lib/llvm/bin/clang++")
        return [self.runtime(prefix), compiler, self.bitcode(prefix)]

    def distribution(self, libdir="lib", prefix="usr"):
        compiler = self.program(f"{prefix}/bin/hipcc")
        return [self.runtime(prefix, libdir), compiler, self.bitcode(f"{prefix}/{libdir}")]

    def test_a_distributions_usr_is_found_with_any_libdir(self):
        for libdir in f"lib/{MULTIARCH}", "lib64", "lib":  # Each wins over the previous.
            with self.subTest(libdir):
                expected = self.distribution(libdir)
                self.assertEqual(self.locate(), expected)

    def test_each_place_comes_before_the_more_general_ones(self):
        self.distribution()
        self.amd_release("opt/rocm-6.4.1")
        expected = self.amd_release("opt/rocm-10.0.0")
        self.assertEqual(self.locate(), expected)

        expected = self.amd_release("opt/rocm")
        self.assertEqual(self.locate(), expected)

        expected = self.amd_release("module")
        self.program("shims/hipconfig", f"printf {self.work}/module")
        path = self.work / "shims"
        self.assertEqual(self.locate(PATH=path), expected)

        expected = self.amd_release("listed")
        self.assertEqual(self.locate(PATH=path, CMAKE_PREFIX_PATH=self.work / "listed"), expected)

    def test_a_broken_hipconfig_is_passed_over(self):
        expected = self.distribution()
        self.program("shims/hipconfig", "echo 'Cannot locate hipvars.pm' >&2; exit 2")
        self.assertEqual(self.locate(PATH=self.work / "shims"), expected)

    def test_rocm_path_works_however_it_is_typed(self):
        self.amd_release("opt/rocm")
        expected = self.amd_release("my rocm")
        path = self.work / "my rocm"
        for spelling in f"{path}", f"{path}/", f" {path}\r", f"{path}:":
            with self.subTest(spelling):
                self.assertEqual(self.locate(ROCM_PATH=spelling), expected)
        self.assertEqual(self.locate(f"ROCM_PATH={path}", ROCM_PATH="/nonexistent"), expected)
        self.assertEqual(self.locate(HIP_PATH=path), expected)

    def test_hip_path_may_be_the_forwarding_directory_of_rocm_5(self):
        expected = self.amd_release("rocm-5.7")
        self.runtime("rocm-5.7/hip")
        self.assertEqual(self.locate(HIP_PATH=self.work / "rocm-5.7/hip"), expected)

    def test_each_part_may_have_a_prefix_of_its_own(self):
        self.amd_release("opt/rocm")
        parts = [self.runtime("clr"), self.program("llvm/bin/clang++"), self.bitcode("libraries")]
        found = self.locate(
            HIP_PATH=self.work / "clr",
            HIP_CLANG_PATH=self.work / "llvm/bin",
            HIP_DEVICE_LIB_PATH=parts[2],
        )
        self.assertEqual(found, parts)

    def test_a_runtime_alone_gets_the_compiler_of_the_system(self):
        _, *toolchain = self.distribution()
        runtime = self.runtime("debug")
        self.assertEqual(self.locate(HIP_PATH=self.work / "debug"), [runtime, *toolchain])

    def test_a_chosen_compiler_brings_its_own_installation_even_from_behind_a_wrapper(self):
        self.amd_release("opt/rocm")
        self.runtime("wrappers")
        runtime, _, bitcode = self.amd_release("real")
        report = f"echo 'Found HIP installation: {self.work}/real, version 6.4.0' >&2"
        wrapper = self.program("wrappers/bin/clang++", report)
        self.assertEqual(self.locate(HIPCXX=wrapper), [runtime, wrapper, bitcode])
        self.assertEqual(self.locate(HIPCXX=f"{wrapper} -w"), [runtime, f"{wrapper} -w", bitcode])
        found = self.locate(f"CMAKE_HIP_COMPILER={wrapper}", HIPCXX="/nonexistent")
        self.assertEqual(found, [runtime, wrapper, bitcode])

    def test_device_libraries_may_be_among_the_compilers_files(self):
        resources = "usr/lib64/rocm/llvm/lib/clang/19"
        report = f'echo \' "-resource-dir" "{self.work}/{resources}"\' >&2'
        compiler = self.program("usr/lib64/rocm/llvm/bin/clang++", report)
        expected = [self.runtime("usr", "lib64"), compiler, self.bitcode(resources)]
        self.assertEqual(self.locate(), expected)

    def test_a_wrong_setting_is_explained_and_not_replaced_by_the_systems_rocm(self):
        self.amd_release("opt/rocm")
        empty = self.work / "empty"
        empty.mkdir()
        for setting, missing, fix in (
            ("ROCM_PATH", "hip_runtime_api.h", "libamdhip64-dev"),
            ("HIP_PATH", "hip_runtime_api.h", "set HIP_PATH"),
            ("HIP_CLANG_PATH", "clang++", "set HIP_CLANG_PATH"),
            ("HIP_DEVICE_LIB_PATH", "ocml.bc", "set HIP_DEVICE_LIB_PATH"),
        ):
            with self.subTest(setting):
                what, where, remedy = self.locate(**{setting: empty})
                self.assertIn(missing, what)
                self.assertEqual(where, f"In: {empty}")
                self.assertIn(fix, remedy)
                problem, _ = self.locate(**{setting: "/nonexistent"})
                self.assertEqual(problem, f"{setting}=/nonexistent is not a directory.")

        what, _, remedy = self.locate(HIPCXX="/nonexistent/hipcc")
        self.assertEqual(what, "Looked for: /nonexistent/hipcc")
        self.assertIn("set HIPCXX", remedy)

    def test_rocm_path_without_a_compiler_borrows_none(self):
        self.amd_release("opt/rocm")
        self.runtime("partial")
        what, where, remedy = self.locate(
            ROCM_PATH=self.work / "partial", PATH=self.work / "opt/rocm/bin"
        )
        self.assertIn("bin/hipcc", what)
        self.assertEqual(where, f"In: {self.work}/partial")
        self.assertIn("set HIPCXX", remedy)

    def test_with_no_rocm_the_places_and_the_packages_are_listed(self):
        what, where, remedy = self.locate()
        self.assertEqual(what, "Looked for: include/hip/hip_runtime_api.h")
        self.assertRegex(where, "^In: /opt/rocm, /usr/local, /usr, .*hipconfig on PATH$")
        self.assertRegex(remedy, "^Fix: set ROCM_PATH, .*hipcc libamdhip64-dev")


if __name__ == "__main__":
    unittest.main()
