"""The derivation under Nix, in a store of its own and with nixpkgs/ in place of nixpkgs."""

import json
import os
import re
import shlex
import unittest

import replay
from commands import run
from recipes import HERE, PACKAGING, VERSION


class Derivation(unittest.TestCase):
    def setUp(self):
        self.work = replay.make_scratch("nix")

    def nix(self, *command, **variables):
        return run(
            *command,
            NIX_PATH=f"nixpkgs={HERE / 'nixpkgs'}",
            NIX_CONFIG="sandbox = false\nbuild-users-group =\nsubstituters =",
            NIX_REMOTE=f"local?store={self.work}/store&state={self.work}/state&log={self.work}/log",
            TMPDIR=str(self.work),
            **variables,
        )

    def evaluate(self, options, pkgs="{ }", changes="{ }"):
        """The name of the derivation, and its CMake settings."""
        expression = f"""
            let made = (import {PACKAGING}/nix {{
              pkgs = import <nixpkgs> {pkgs};
              options = {options};
            }}).overrideAttrs {changes};
            in [ made.name made.cmakeFlags ]"""
        printed = self.nix("nix-instantiate", "--eval", "--strict", "--json", "-E", expression)
        name, flags = json.loads(printed)
        return name, dict(re.fullmatch(r"-D(\w+):\w+=(.*)", flag).groups() for flag in flags)

    def test_targets_are_the_given_ones_else_the_local_ones_else_all(self):
        given = 'gpuTargets = [ "gfx90a:xnack+" "gfx942" ];'
        local = '{ localGpuTargets = [ "gfx1100" ]; }'
        for option, pkgs, suffix, targets in [
            (given, "{ }", "", "gfx90a:xnack+;gfx942"),
            ("", local, "-gfx1100", "gfx1100"),
            ("", "{ }", "", "gfx906;gfx90a;gfx1030"),
        ]:
            name, settings = self.evaluate(f"{{ rocmSupport = true; {option} }}", pkgs)
            self.assertEqual(name, f"gloo_rocm{suffix}-{VERSION}")
            self.assertEqual(settings["GLOO_ROCM_ARCH"], targets)

    def test_cuda_takes_the_architectures_of_nixpkgs(self):
        _, settings = self.evaluate("{ cudaSupport = true; }")
        chosen = [settings[name] for name in ("USE_CUDA", "USE_ROCM", "GLOO_ROCM_ARCH")]
        self.assertEqual(chosen, ["TRUE", "FALSE", "80;90"])

    def test_impossible_options_are_refused(self):
        with self.assertRaisesRegex(AssertionError, "needs gpuTargets"):
            self.evaluate("{ rocmSupport = true; gpuTargets = [ ]; }")
        with self.assertRaisesRegex(AssertionError, "one kind of GPU"):
            self.evaluate("{ rocmSupport = true; cudaSupport = true; }")

    def test_tests_are_built_only_to_be_run(self):
        for changes, built in ("{ }", "FALSE"), ("{ doCheck = true; }", "TRUE"):
            self.assertEqual(self.evaluate("{ }", changes=changes)[1]["BUILD_TEST"], built)

    # Nix itself refuses outputs that refer to each other in a cycle.
    def test_nix_builds_three_outputs_that_work(self):
        host = {name: value for name, value in os.environ.items() if re.match("CMAKE|CCACHE", name)}
        host |= {"PATH": os.environ["PATH"]} | replay.QUICK | replay.split_rocm(self.work / "clr")
        options = '{ rocmSupport = true; mpiSupport = true; gpuTargets = [ "gfx90a" ]; }'
        self.nix(
            *("nix-build", PACKAGING / "nix", "--arg", "options", options),
            *("--attr", "all", "--out-link", self.work / "result"),
            HOST_ENVIRONMENT=shlex.join(["export", *map("=".join, host.items())]),
        )
        out, binary, dev = (self.work / f"result{name}" for name in ("", "-bin", "-dev"))
        lines = replay.check_installation(
            self, self.work, binary / "bin/gloo-rocm-bench", dev, "gfx90a"
        )
        self.assertIn(host["HIP_PATH"], lines["GPU runtime"])

        query = "pkg-config", "--cflags", "--libs", "gloo_rocm"
        flags = run(*query, PKG_CONFIG_PATH=str(dev / "lib/pkgconfig")).split()
        self.assertEqual(flags[:2], [f"-I{dev.resolve()}/include", f"-L{out.resolve()}/lib"])
