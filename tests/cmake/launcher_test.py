"""gloo-rocm-run, in the build tree and in a prefix that has been moved."""

import os
import shutil
import unittest
from contextlib import contextmanager
from pathlib import Path

from commands import attempt, directory_for, install_and_move, run
from other_rccl import OTHER, OURS, SONAME, make_library, make_program
from projects import link

VARIABLES = "LD_PRELOAD", "LD_LIBRARY_PATH", "VLLM_NCCL_SO_PATH"


class Launcher(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.work = directory_for(cls).resolve()
        cls.prefix = install_and_move(cls.work)
        (cls.launcher,) = cls.prefix.rglob("gloo-rocm-run")
        (cls.library,) = cls.prefix.rglob(SONAME)
        cls.program = make_program(cls.work / "other")

    @contextmanager
    def launcher_in(self, name):
        """Renames the prefix for a time."""
        prefix = self.prefix.rename(self.work / name)
        try:
            yield prefix / self.launcher.relative_to(self.prefix)
        finally:
            prefix.rename(self.prefix)

    def variables_under(self, *launchers, **variables):
        given = dict.fromkeys(VARIABLES, "") | variables
        return run(*launchers, "printenv", *VARIABLES, **given).splitlines()

    def check_fails(self, status, message, *command):
        result = attempt(*command)
        self.assertEqual(result.returncode, status, result.stdout)
        self.assertIn(message, result.stdout)

    def test_it_replaces_a_library_that_the_library_path_cannot(self):
        self.assertEqual(run(self.program, LD_LIBRARY_PATH=str(self.library.parent)), OTHER)
        self.assertEqual(run(self.launcher, self.program), OURS)

    def test_it_works_in_the_build_tree(self):
        self.assertEqual(run(Path(os.environ["BUILD_DIR"], "gloo-rocm-run"), self.program), OURS)

    def test_it_works_through_links_and_by_a_relative_path(self):
        first = link(self.work / "links/first", os.path.relpath(self.launcher, self.work / "links"))
        link(self.work / "bin/second", first)
        path = f"{self.work}/bin:{os.environ['PATH']}"
        self.assertEqual(run("second", self.program, PATH=path), OURS)
        script = 'cd "$0" && sh gloo-rocm-run "$1"'
        self.assertEqual(run("sh", "-c", script, self.launcher.parent, self.program), OURS)

    def test_it_adds_no_empty_entry(self):
        expected = [str(self.library), str(self.library.parent), str(self.library)]
        self.assertEqual(self.variables_under(self.launcher), expected)

    def test_it_keeps_the_users_entries_and_adds_its_own_only_once(self):
        theirs = make_library(self.work / "theirs", "libtheirs.so.1")
        given = {"LD_PRELOAD": f"{theirs} libm.so.6", "LD_LIBRARY_PATH": "/a b:/c"}
        expected = [
            f"{self.library}:{theirs} libm.so.6",
            f"{self.library.parent}:/a b:/c",
            str(self.library),
        ]
        for depth in 1, 2:
            launchers = [self.launcher] * depth
            variables = self.variables_under(*launchers, VLLM_NCCL_SO_PATH="/old", **given)
            self.assertEqual(variables, expected)

    def test_the_command_gets_its_arguments_and_the_process(self):
        arguments = "", "a  b", "*", "$HOME", "--help", "--", "'\"\\\n"
        printed = run(self.launcher, "--", "printf", "[%s]", *arguments)
        self.assertEqual(printed, "".join(f"[{argument}]" for argument in arguments))
        self.check_fails(7, str(os.getpid()), self.launcher, "sh", "-c", "echo $PPID; exit 7")

    def test_the_prefix_may_have_spaces_quotes_and_wildcards(self):
        with self.launcher_in("it's a [new] *") as launcher:
            self.assertEqual(run(launcher, self.program), OURS)
            self.assertEqual(run(launcher, "sh", "-c", 'cd / && "$0"', self.program), OURS)
            once = self.variables_under(launcher)
            self.assertEqual(self.variables_under(launcher, launcher), once)

    def test_a_prefix_that_the_loader_would_misread_is_refused(self):
        for name in "a:b", "a;b", "$LIB":
            with self.subTest(name), self.launcher_in(name) as launcher:
                self.check_fails(125, "Move the installation", launcher, self.program)

    def test_a_missing_library_is_named(self):
        (self.work / "alone/bin").mkdir(parents=True)
        copy = shutil.copy(self.launcher, self.work / "alone/bin")
        self.check_fails(125, f"gloo_rocm/{SONAME} is missing", copy, self.program)
        self.assertIn("Usage: gloo-rocm-run COMMAND", run(copy, "--help"))

    def test_wrong_usage_is_explained(self):
        self.check_fails(2, "no command was given", self.launcher)
        self.check_fails(2, "no command was given", self.launcher, "--")
        self.check_fails(2, "no option --ranks", self.launcher, "--ranks", "2", self.program)

    def test_a_command_that_cannot_start_has_the_shells_status(self):
        self.check_fails(127, "absent", self.launcher, self.work / "absent")
        self.check_fails(126, "program.c", self.launcher, self.program.with_suffix(".c"))


if __name__ == "__main__":
    unittest.main()
