"""Makes Debian packages of the build, and looks at how its files are divided among them."""

import os
import shutil
import unittest
from pathlib import Path

from commands import directory_for, install_and_move, run
from recipes import SOVERSION, VERSION

CORE = f"libgloo-rocm{SOVERSION}"
HIP = f"libgloo-rocm-hip{SOVERSION}"
RCCL = "gloo-rocm-rccl"


def files_under(prefix):
    paths = (path.relative_to(prefix) for path in prefix.rglob("*") if not path.is_dir())
    return [str(path) for path in paths if "doc" not in path.parts]


@unittest.skipUnless(
    shutil.which("dpkg-shlibdeps") and shutil.which("file"), "needs Debian's dpkg-dev and file"
)
class Packages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = directory_for(cls)
        config = Path(os.environ["BUILD_DIR"], "CPackConfig.cmake")
        contact = "CPACK_PACKAGE_CONTACT=root <root@localhost>"
        run(os.environ["CPACK"], "--config", config, "-B", cls.work, "-D", contact)
        cls.debs = {deb.name.partition("_")[0]: deb for deb in cls.work.glob("*.deb")}
        for name, deb in cls.debs.items():
            run("dpkg-deb", "--extract", deb, cls.work / name)
        cls.files = {name: files_under(cls.work / name / "usr") for name in cls.debs}

    def field(self, name, field):
        return run("dpkg-deb", "--field", self.debs[name], field).strip()

    def shlibs(self, name):
        control = self.work / f"{name}-control"
        run("dpkg-deb", "--control", self.debs[name], control)
        return (control / "shlibs").read_text() if (control / "shlibs").exists() else None

    def test_none_has_a_name_of_debians_gloo(self):
        self.assertFalse({"gloo-rocm", "libgloo-rocm-0", "libgloo-rocm-dev"} & self.debs.keys())

    def test_each_installed_file_is_in_one_package_unless_it_has_a_name_of_gloo(self):
        installed = files_under(install_and_move(self.work))
        self.assertCountEqual(
            [path for paths in self.files.values() for path in paths],
            [path for path in installed if "gloo_rocm" in path.replace("-", "_")],
        )

    def test_each_library_is_alone_in_a_package_named_after_it(self):
        for name, paths in self.files.items():
            if name != RCCL and any(".so." in path for path in paths):
                library = name.removesuffix(SOVERSION).replace("-", "_")
                self.assertCountEqual(
                    [Path(path).name for path in paths],
                    [f"{library}.so.{SOVERSION}", f"{library}.so.{VERSION}"],
                )
                self.assertEqual(
                    self.shlibs(name), f"{library} {SOVERSION} {name} (>= {VERSION})\n"
                )

    def test_each_has_the_licence(self):
        for name in self.debs:
            licence = self.work / name / "usr/share/doc" / name / "copyright"
            self.assertIn("MIT License", licence.read_text())

    def test_the_core_needs_no_mpi(self):
        self.assertIn("libc6", self.field(CORE, "Depends"))
        for name in CORE, "libgloo-rocm-core-dev":
            self.assertNotIn("mpi", f"{self.field(name, 'Depends')} {self.files[name]}")

    def test_the_others_need_the_same_release_of_the_core(self):
        for name in self.debs.keys() - {CORE}:
            needed = rf"({CORE}|core-dev|{RCCL}) \(= {VERSION}\)"
            self.assertRegex(self.field(name, "Depends"), needed)

    def test_only_the_gpu_package_needs_hip(self):
        for name in self.debs.keys() - {HIP}:
            self.assertNotIn("hip", self.field(name, "Depends"))

    if os.environ["HAS_RCCL"] == "1":

        def test_none_offers_itself_as_rccl(self):
            for name in RCCL, "libgloo-rocm-rccl-dev":
                self.assertIsNone(self.shlibs(name))
                for field in "Provides", "Conflicts", "Breaks", "Replaces":
                    self.assertEqual(self.field(name, field), "")
            self.assertCountEqual(
                [Path(path).parent.name for path in self.files[RCCL]],
                ["bin", "gloo_rocm", "gloo_rocm"],
            )

    if os.environ["AMD_TARGETS"]:

        def test_the_gpu_package_lists_its_targets(self):
            self.assertEqual(self.field(HIP, "X-ROCm-GPU-Architecture"), os.environ["AMD_TARGETS"])


if __name__ == "__main__":
    unittest.main()
