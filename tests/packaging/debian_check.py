"""The Debian packages under lintian, and installed by apt in a new, minimal system."""

import os
import platform
import re
import shutil
import unittest

import replay
from commands import attempt, run
from recipes import ROOT, SOVERSION, VERSION

# The programs have no manual page, CPack writes the scripts that call ldconfig, and the unknown
# field is X-ROCm-GPU-Architecture.
EXPECTED_TAGS = {"no-manual-page", "maintscript-calls-ldconfig", "unknown-field"}
MAINTAINER = {"DEBFULLNAME": "Test build", "DEBEMAIL": "test@example.org"}
ENTER = 'mount -t proc proc "$0/proc" && mount --rbind /dev "$0/dev" && exec chroot "$0" "$@"'


class Packages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = replay.make_scratch("debian")
        cls.root = cls.work / "root"
        run("tar", "-xf", replay.make_archive(cls.work), "-C", cls.work)
        source = cls.work / f"gloo_rocm-{VERSION}"
        script = source / "packaging/debian/build"
        run(script, "-DGLOO_ROCM_ARCH=gfx90a", **MAINTAINER, **replay.QUICK)
        cls.debs = {deb.name.partition("_")[0]: deb for deb in source.glob("build-deb/*.deb")}

    def inside(self, *command):
        clean = "env", "-i", "PATH=/usr/sbin:/usr/bin", "DEBIAN_FRONTEND=noninteractive"
        return run("unshare", "--mount", "sh", "-c", ENTER, self.root, *clean, *command)

    def install(self, *names):
        """Installs our packages and Debian's, and lists all that the system then has."""
        files = [f"/{self.debs[name].name}" if name in self.debs else name for name in names]
        self.inside("apt-get", "install", "-qq", "--no-install-recommends", *files)
        return self.inside("dpkg-query", "--show")

    def test_lintian_has_no_other_error_or_warning(self):
        self.assertEqual(len(self.debs), 10)
        report = attempt("lintian", "--tag-display-limit", "0", *self.debs.values()).stdout
        self.assertEqual(set(re.findall(r"^[EW]: \S+ (\S+)", report, re.M)), EXPECTED_TAGS, report)

    @unittest.skipUnless(os.geteuid() == 0, "chroot needs root")
    def test_they_install_and_run_in_a_clean_system(self):
        release = platform.freedesktop_os_release()["VERSION_CODENAME"]
        run("mmdebstrap", "--variant=apt", release, self.root)
        for file in (
            *self.debs.values(),
            ROOT / "examples/mpi_groups.cc",
            ROOT / "examples/allreduce.c",
        ):
            shutil.copy(file, self.root)
        self.inside("apt-get", "update", "-qq")
        benchmark = "gloo-rocm-bench", *replay.BENCHMARK_FLAGS

        self.assertNotRegex(self.install(f"libgloo-rocm{SOVERSION}"), "amdhip|openmpi")
        self.assertNotIn("amdhip", self.install("gloo-rocm-bench", f"libgloo-rocm-mpi{SOVERSION}"))
        for transport in "shm", "tcp", "tls", "uv":
            self.assertIn("1 MiB", self.inside(*benchmark, "--transport", transport))
        with self.assertRaisesRegex(AssertionError, "install its GPU package"):
            self.inside(*benchmark, "--memory", "device")

        self.assertIn("amdhip", self.install(f"libgloo-rocm-hip{SOVERSION}"))
        self.assertRegex(self.inside("gloo-rocm-bench", "--info"), "Built for.*gfx90a")
        self.assertIn("1 MiB", self.inside(*benchmark))

        self.install(*self.debs, "libgloo-dev", "g++", "pkg-config")
        flags = self.inside("pkg-config", "--cflags", "--libs", "gloo_rocm_mpi").split()
        self.inside("g++", "-std=c++20", "mpi_groups.cc", *flags)

        flags = self.inside("pkg-config", "--cflags", "--libs", "gloo_rocm_rccl").split()
        self.inside("gcc", "allreduce.c", *flags, "-o", "allreduce")
        for launcher in [], ["gloo-rocm-run"]:
            printed = self.inside("env", "GLOO_SOCKET_IFNAME=lo", *launcher, "/allreduce")
            self.assertEqual(printed.count("sums are right"), 4, printed)
        self.assertNotIn("rccl", self.inside("ldconfig", "--print-cache"))

        self.inside("apt-get", "purge", "-qq", *self.debs)
        self.assertEqual([*(self.root / "usr").rglob("*gloo?rocm*")], [])
