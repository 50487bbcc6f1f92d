"""The ebuild under pkgcheck and Portage, with gentoo/ in place of Gentoo's repository."""

import getpass
import grp
import os
import re
import shutil
import unittest
from pathlib import Path

import replay
from commands import attempt, run
from recipes import EBUILD, HERE, PACKAGING

# These checks need the packages of the real repository.
BEYOND_REACH = "NonexistentDeps", "NonsolvableDeps", "PkgMetadataXmlInvalidPkgRef"


class Ebuild(unittest.TestCase):
    def setUp(self):
        work = self.work = replay.make_scratch("gentoo")
        gentoo = shutil.copytree(HERE / "gentoo", work / "gentoo")
        # pkgcheck takes a repository without packages for a missing repository.
        (gentoo / "sci-ml/other").mkdir(parents=True)
        (gentoo / "sci-ml/other/other-0.ebuild").write_text("EAPI=8\nSLOT=0\n")
        self.overlay = shutil.copytree(PACKAGING / "gentoo", work / "overlay")
        (self.file,) = self.overlay.rglob(EBUILD.name)
        # pkgcheck looks for etc/portage in the directories above its own.
        config = replay.make_scratch("etc/portage")
        (config / "make.profile").symlink_to(gentoo / "profiles/default")
        (config / "repos.conf").write_text(
            f"[gentoo]\nlocation = {gentoo}\n[gloo_rocm]\nlocation = {self.overlay}\n"
        )
        # As a Gentoo Prefix, Portage keeps its records in `work`. It merges nothing.
        rocm = replay.split_rocm(work / "usr")
        (work / "usr/lib/amdgcn").symlink_to(Path(rocm["HIP_DEVICE_LIB_PATH"]).parent)
        (work / "usr/bin").mkdir()
        replay.write_wrapper(work / "usr/bin/hipcc", f"{rocm['HIP_CLANG_PATH']}/clang++")
        replay.write_wrapper(work / "usr/bin/gtar", "tar")
        self.stage = work / "portage/sci-ml" / EBUILD.stem
        self.build = self.stage / f"work/{EBUILD.stem}_build"
        replay.make_archive(work / "distfiles")
        self.ebuild("manifest")

    def ebuild(self, *phases, **make_conf):
        own_system = {
            "EPREFIX": str(self.work),
            "PORTAGE_CONFIGROOT": str(self.work.parent),
            "PORTAGE_DEPCACHEDIR": str(self.work / "cache"),
            "PORTAGE_TMPDIR": str(self.work),
            "PORTAGE_USERNAME": getpass.getuser(),
            "PORTAGE_GRPNAME": grp.getgrgid(os.getgid()).gr_name,
            "DISTDIR": str(self.work / "distfiles"),
            "PATH": f"{self.work}/usr/bin:{os.environ['PATH']}",
            # Only Gentoo has the sandbox program. The network sandbox is Portage's own.
            "FEATURES": "-sandbox -usersandbox network-sandbox",
        }
        return run("ebuild", self.file, *phases, **own_system, **replay.QUICK, **make_conf)

    def commands(self, **make_conf):
        self.ebuild("configure", **make_conf)
        return run("ninja", "-C", self.build, "-t", "commands")

    def pkgcheck(self):
        result = attempt(
            *("pkgcheck", "scan", "--cache-dir", self.work / "cache"),
            *("--keywords=" + ",".join(f"-{name}" for name in BEYOND_REACH), self.overlay),
        )
        return result.returncode, result.stdout.strip()

    def test_pkgcheck_reports_nothing(self):
        self.assertEqual(self.pkgcheck(), (0, ""))

    def test_pkgcheck_would_report_a_mistake(self):
        self.file.write_text(self.file.read_text().replace('IUSE="cuda libfabric', 'IUSE="cuda'))
        self.assertIn("UnstatedIuse", self.pkgcheck()[1])

    def test_impossible_flags_are_refused(self):
        for use in "rocm", "cuda rocm amdgpu_targets_gfx90a":
            with self.subTest(use), self.assertRaisesRegex(AssertionError, "REQUIRED_USE"):
                self.ebuild("configure", USE=use)

    def test_without_flags_nothing_that_is_installed_is_picked_up(self):
        self.assertNotRegex(self.commands(), r"kernels\.hip|lib(mpi|uv|ssl|hiredis|gtest)\.")

    def test_use_test_adds_the_tests(self):
        self.assertIn("plan_test", self.commands(USE="test"))

    @unittest.skipUnless(shutil.which("nvcc"), "needs nvcc")
    def test_use_cuda_takes_cudaarchs(self):
        commands = self.commands(USE="cuda", CUDAARCHS="90")
        self.assertIn("code=sm_90", commands)
        self.assertNotIn("sm_80", commands)

    def test_use_rocm_takes_the_targets_and_those_flags_that_clang_knows(self):
        flags = "-fipa-pta -fno-plt"
        commands = self.commands(USE="rocm", AMDGPU_TARGETS="gfx90a gfx1030", CXXFLAGS=flags)
        (kernels,) = (line.split() for line in commands.splitlines() if "-x hip" in line)
        wanted = {"--offload-arch=gfx90a", "--offload-arch=gfx1030", "-fno-plt"}
        self.assertEqual(set(kernels) & (wanted | {"-fipa-pta", "-g"}), wanted)

    def test_the_image_works_after_a_build_with_lto(self):
        log = self.ebuild(
            "install",
            USE="libfabric libuv mpi redis rocm ssl",
            AMDGPU_TARGETS="gfx1030",
            CXXFLAGS="-pipe -flto=auto -fipa-pta",
            LDFLAGS="-Wl,-O1 -Wl,--as-needed",
        )
        # Debian's MPI is not under lib64, and Portage has no record of Debian's libraries.
        self.assertEqual(re.findall(r"QA Notice: (\S+)", log), ["pkg-config", "Unresolved"], log)
        self.assertRegex(log, r"not respecting libdir.*\n.*\n.*/gloo_rocm_mpi\.pc\n(?!.*\.pc)")
        provided = (self.stage / "build-info/PROVIDES").read_text()
        self.assertIn("libgloo_rocm.so", provided)
        self.assertNotIn("librccl", provided)
        shutil.rmtree(self.stage / "work")
        usr = self.stage / "image" / self.work.relative_to("/") / "usr"
        self.assertCountEqual(os.listdir(usr), ["bin", "include", "lib64", "share"])
        self.assertEqual(os.listdir(usr / "share/doc"), [EBUILD.stem])
        replay.check_installation(self, self.work, usr / "bin/gloo-rocm-bench", usr, "gfx1030")
