"""What an AMD build makes of real compilers, and how it explains what it refuses."""

import os
import re
import shutil
import unittest
from pathlib import Path

from commands import attempt, run
from projects import CMAKE, Project, link, make_own_runtime, write, write_script

CLANG = Path(os.environ["HIP_LLVM_BIN"], "clang++")
HEADERS = Path(os.environ["HIP_INCLUDE_DIR"], "hip")
DEVICE_LIBRARIES = Path(os.environ["HIP_DEVICE_LIBRARIES"])
ON = "-DUSE_ROCM=ON"
ONE = "-DGLOO_ROCM_ARCH=gfx90a"
CANNOT_SPAWN = "unable to execute command: posix_spawn failed: No such file or directory"
needs_device_libraries = unittest.skipUnless(
    DEVICE_LIBRARIES.is_absolute(), "only the compiler knows where its device libraries are"
)

for name in "GLOO_ROCM_ARCH", "CMAKE_HIP_ARCHITECTURES", "GPU_TARGETS", "AMDGPU_TARGETS":
    os.environ.pop(name, None)


def write_compiler_without(path, tool, target, complaint):
    """A compiler that needs a missing program for one target. Its dry run is like clang 22's."""
    commands = write(path.with_name("commands"), f' "/bin/clang" "-cc1"\n "{tool}" "-o" "a.out"\n')
    message = write(path.with_name("message"), f"clang++: error: {complaint}\n")
    return write_script(
        path,
        f"""case "$*" in
          *--offload-arch={target}*-###*" -c "*) cat {commands} >&2;;
          *--offload-arch={target}*probe.hip*) cat {message} >&2; exit 1;;
          *) exec {CLANG} "$@";;
        esac""",
    )


class Toolchain(Project):
    @needs_device_libraries
    def test_a_wrapped_compiler_builds_with_chosen_parts_beside_another_llvm(self):
        runtime = make_own_runtime(self.work / "hip")
        libraries = link(self.work / "libraries/amdgcn/bitcode", DEVICE_LIBRARIES)
        log = self.work / "log"
        wrapper = write_script(self.work / "wrap/clang++", f'echo "$@" >{log}; exec {CLANG} "$@"')
        other = self.work / "mesa"
        for tool in "clang", "clang++", "clang-offload-bundler", "lld", "ld.lld", "llvm-link":
            write_script(other / "bin" / tool, "echo This is the other LLVM. >&2; exit 1")
        write(other / "lib/amdgcn/bitcode/ocml.bc", "not bitcode")
        write(other / "lib/libamdhip64.so", "not a library")
        paths = {
            "PATH": f"{other}/bin:{os.environ['PATH']}",
            "LIBRARY_PATH": f"{other}/lib:{runtime.parent}",
        }
        settings = {
            "CXX": write_script(self.work / "wrap/c++", f'exec {os.environ["CXX"]} "$@"'),
            "HIPCXX": wrapper,
            "HIP_PATH": self.work / "hip",
            "HIP_DEVICE_LIB_PATH": libraries,
            "HIPFLAGS": os.environ["HIPFLAGS"] + " -DFROM_HIPFLAGS -flto",
            "CXXFLAGS": "-DFROM_CXXFLAGS",
        }
        self.assertRegex(self.configure(ON, ONE, **paths, **settings), "^ok: ")

        # The settings are remembered when the build configures again from another shell.
        run(CMAKE, self.build, **paths)
        run(CMAKE, "--build", self.build, "--", *self.keep_depfiles(), **paths)
        command = log.read_text()
        self.assertRegex(command, "-DFROM_HIPFLAGS .*kernel.hip")
        self.assertNotIn("FROM_CXXFLAGS", command)
        self.assertIn(f"--rocm-device-lib-path={libraries} ", command)
        included = re.findall(r"\S*/hip/\S*", (self.build / "tiny.kernel.hip.o.d").read_text())
        self.assertIn(f"{self.work}/hip/include/hip/hip_runtime.h", included)
        self.assertEqual([name for name in included if name.startswith(f"{HEADERS}/")], [])
        self.assertIn(f"=> {runtime} ", run("ldd", self.build / "libtiny.so", LD_LIBRARY_PATH=""))

    @needs_device_libraries
    def test_a_listed_prefix_is_remembered_in_another_shell(self):
        prefix = self.work / "listed"
        link(prefix / "include/hip", HEADERS)
        link(prefix / "lib/libamdhip64.so", os.environ["HIP_LIBRARY"])
        link(prefix / "amdgcn/bitcode", DEVICE_LIBRARIES)
        write_script(prefix / "llvm/bin/clang++", f'exec {CLANG} "$@"')
        unset = dict.fromkeys(("ROCM_PATH", "HIP_PATH", "HIP_CLANG_PATH", "HIPCXX"), "")
        for listed in prefix, "":
            output = self.configure(ON, ONE, CMAKE_PREFIX_PATH=listed, **unset)
            self.assertRegex(output, f"^ok: .*{prefix}/lib/libamdhip64.so")

    def keep_depfiles(self):
        return ("-d", "keepdepfile") if (self.build / "build.ninja").exists() else ()

    def test_missing_device_libraries_are_named(self):
        # This compiler does not report its own files, which may include device libraries.
        quiet = f'case "$*" in *-###*) exit;; esac; exec {CLANG} "$@"'
        compiler = write_script(self.work / "clang++", quiet)
        link(self.work / "hip/include/hip", HEADERS)
        link(self.work / "hip/lib/libamdhip64.so", os.environ["HIP_LIBRARY"])
        prefixes = dict.fromkeys(("ROCM_PATH", "HIP_PATH"), self.work / "hip")
        output = self.configure(ON, ONE, HIPCXX=compiler, HIP_DEVICE_LIB_PATH="", **prefixes)
        if output.startswith("ok: "):
            self.skipTest("this compiler has device libraries of its own")
        self.assertRegex(output, "said: .*cannot find ROCm device.* Fix: set HIP_DEVICE_LIB_PATH")

    @needs_device_libraries
    def test_device_libraries_that_the_compiler_cannot_read_are_named(self):
        libraries = shutil.copytree(DEVICE_LIBRARIES, self.work / "bitcode")
        write(libraries / "ocml.bc", "from a later LLVM")
        output = self.configure(ON, ONE, HIP_DEVICE_LIB_PATH=libraries)
        self.assertRegex(output, "^error: .* said: .*ocml.bc.* Fix: set HIPCXX .*device libraries")

    def test_a_compiler_that_cannot_compile_hip_is_quoted(self):
        compiler = write_script(self.work / "c++", "echo language hip not recognized >&2; exit 1")
        output = self.configure(ON, ONE, HIPCXX=compiler)
        self.assertRegex(output, "^error: .* said: language hip not recognized .*Fix: set HIPCXX")

    def test_a_missing_program_of_the_compiler_is_named_with_its_package(self):
        for tool, package in ("lld", "lld-N"), ("clang-offload-bundler", "clang-tools-N"):
            for complaint in CANNOT_SPAWN, f'Executable "{tool}" doesn\'t exist!':
                with self.subTest(tool=tool, complaint=complaint):
                    compiler = write_compiler_without(self.work / "c++", tool, "gfx90a", complaint)
                    output = self.configure(ON, ONE, HIPCXX=compiler)
                    self.assertRegex(output, f"^error: .* Fix: install .*{tool} .*: {package}")

    def test_flags_that_the_compiler_refuses_are_blamed(self):
        output = self.configure(ON, ONE, f"-DCMAKE_HIP_FLAGS={os.environ['HIPFLAGS']} -fgcc-only")
        self.assertRegex(output, "^error: .* said: .*-fgcc-only.* Fix: correct HIPFLAGS")

    def test_headers_of_another_hip_are_noticed(self):
        version = (HEADERS / "hip_version.h").read_text()
        write(self.work / "other/hip/hip_version.h", re.sub(r"_MINOR \d+", "_MINOR 99", version))
        output = self.configure(ON, ONE, CPATH=self.work / "other")
        self.assertRegex(output, "^error: .* Fix: remove the other HIP from CPATH")


class Choice(Project):
    def test_a_wrong_setting_is_fatal_only_if_rocm_is_required_and_is_not_remembered(self):
        wrong = {"ROCM_PATH": "/nonexistent"}
        output = self.configure("-DUSE_CUDA=OFF", **wrong)
        self.assertRegex(output, "^ok: .*Warning.* chosen by ROCM_PATH.* USE_ROCM no: ")
        self.assertRegex(self.configure(ON, **wrong), "^error: .*/nonexistent.*USE_ROCM=OFF")
        output = self.configure("-DUSE_ROCM=OFF", **wrong)
        self.assertRegex(output, "^ok: .*USE_ROCM no: turned off")
        self.assertNotIn("nonexistent", output)

        output = self.configure("-UUSE_*", ONE)
        self.assertRegex(output, r"^ok: .*USE_ROCM yes HIP \d+\.\d+.* USE_CUDA no: .* one kind")

    def test_two_vendors_are_refused(self):
        output = self.configure(ON, "-DUSE_CUDA=ON")
        self.assertRegex(output, "^error: .*USE_ROCM and USE_CUDA are both on")

    def test_nvidias_architectures_rule_out_rocm(self):
        output = self.configure("-DGLOO_ROCM_ARCH=sm_90", "-DUSE_CUDA=OFF")
        self.assertRegex(output, "^ok: .*USE_ROCM no: GLOO_ROCM_ARCH names another vendor")

    def configure_for_torch(self, *flags, hip=None):
        torch = self.work / "site/torch"
        write(torch / "__init__.py", "from . import version\n__version__ = '2.99.0'\n")
        write(torch / "version.py", f"hip = {hip!r}\ncuda = None\n")
        write(torch / "distributed.py", "def is_available(): return True\n")
        for name in "torch/csrc/distributed/c10d/Backend.hpp", "pybind11/pybind11.h":
            write(torch / "include" / name)
        for name in "c10", "torch_cpu", "torch_python":
            write(torch / f"lib/lib{name}.so")
        variables = {"PYTHONPATH": torch.parent, "PYTORCH_ROCM_ARCH": "gfx908"}
        output = self.configure("-DGLOO_ROCM_BUILD_PYTHON=ON", *flags, **variables)
        if "Could NOT find Python" in output:
            self.skipTest("Python's headers are not installed")
        return output

    def test_the_python_package_follows_torch(self):
        self.assertRegex(self.configure_for_torch(), "^ok: .*USE_ROCM no.* USE_CUDA no")
        output = self.configure_for_torch(hip=os.environ["HIP_VERSION"])
        self.assertRegex(output, "^ok: .*USE_ROCM yes .*Architectures: gfx908 USE_CUDA no")
        self.assertRegex(self.configure_for_torch(hip="99.0"), "^error: .* for ROCm 99.0")
        self.assertRegex(self.configure_for_torch(ON), "^error: .*do not fit torch 2.99.0")


class Targets(Project):
    def test_features_and_separators_reach_the_compiler(self):
        output = self.configure(ON, GLOO_ROCM_ARCH="gfx90a:xnack+,GFX1030;")
        self.assertRegex(output, r"^ok: .*Architectures: gfx90a:xnack\+, gfx1030 ")

    def test_only_the_unknown_target_is_named(self):
        output = self.configure(ON, "-DAMDGPU_TARGETS=gfx90a;gfx9999")
        self.assertRegex(output, r"^error: .*for gfx9999\..* said: .*gfx9999.* GLOO_ROCM_ARCH")

    def test_a_program_that_spirv_needs_is_named_instead_of_a_later_rocm(self):
        older = "/usr/bin/llvm-link: a.bc: error: (Producer: 'LLVM22.1.8' Reader: 'LLVM 14.0.6')"
        for tool, package, complaint in (
            ("llvm-spirv", "llvm-spirv-N", CANNOT_SPAWN),
            ("llvm-spirv", "llvm-spirv-N", 'Executable "llvm-spirv" doesn\'t exist!'),
            ("llvm-link", "llvm-N", CANNOT_SPAWN),
            ("llvm-link", "llvm-N", older),
        ):
            with self.subTest(tool=tool, complaint=complaint):
                compiler = write_compiler_without(self.work / "c++", tool, "amdgcnspirv", complaint)
                output = self.configure(ON, "-DGLOO_ROCM_ARCH=gfx90a,amdgcnspirv", HIPCXX=compiler)
                self.assertRegex(output, rf"^error: .*for amdgcnspirv\..* Fix: install .*{package}")
                self.assertNotIn("later ROCm", output)

    def test_targets_that_exclude_each_other_are_named_together(self):
        output = self.configure(ON, "-DGLOO_ROCM_ARCH=gfx90a gfx90a:xnack+")
        self.assertRegex(output, r"^error: .*these together: gfx90a, gfx90a:xnack\+\.")

    def test_the_usual_targets_are_chosen_without_asking_a_gpu(self):
        trace = self.work / "trace"
        strace = "strace", "--follow-forks", "--seccomp-bpf", "--trace=%file", f"--output={trace}"
        if not shutil.which("strace") or attempt(*strace, "true").returncode != 0:
            self.skipTest("strace is not installed, or not allowed")
        output = run(*strace, CMAKE, "-S", self.source, "-B", self.build, ON)
        self.assertRegex(output, "Architectures: .*gfx90a, .*gfx1030, gfx1036")
        calls = trace.read_text()
        self.assertIn("probe.hip", calls)
        listers = "rocm_agent_enumerator|rocminfo|amdgpu-arch|offload-arch|nvidia-smi"
        touched = rf'"/dev/(?:kfd|dri|nvidia).*|"/sys/\S*kfd.*|execve\("\S*(?:{listers})".*'
        self.assertEqual(re.findall(touched, calls), [])

    @needs_device_libraries
    def test_native_asks_the_gpus(self):
        write_script(self.work / "rocm/bin/rocm_agent_enumerator", "echo gfx000; echo gfx1030")
        parts = {
            "ROCM_PATH": self.work / "rocm",
            "HIP_PATH": HEADERS.parent.parent,
            "HIPCXX": CLANG,
            "HIP_DEVICE_LIB_PATH": DEVICE_LIBRARIES,
        }
        output = self.configure(ON, "-DGLOO_ROCM_ARCH=native", **parts)
        self.assertRegex(output, "^ok: .*Architectures: gfx1030 USE_CUDA")


if __name__ == "__main__":
    unittest.main()
