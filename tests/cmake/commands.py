"""Runs programs for the packaging tests."""

import os
import subprocess
import tempfile
from pathlib import Path


def attempt(*command, **variables):
    """Runs a command with extra environment variables. Its stderr is merged into its stdout."""
    return subprocess.run(
        command,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        check=False,
    )


def run(*command, **variables):
    """The output of a command that must succeed."""
    result = attempt(*command, **variables)
    if result.returncode != 0:
        raise AssertionError(f"{command} exited with {result.returncode}:\n{result.stdout}")
    return result.stdout


def directory_for(suite):
    """An empty directory that lasts until the last test of the class has run."""
    directory = tempfile.TemporaryDirectory()
    suite.addClassCleanup(directory.cleanup)
    return Path(directory.name)


def install_and_move(work: Path):
    """Installs the build under `work`, moves the prefix, and returns its new place."""
    staged = work / "staged"
    command = os.environ["CMAKE"], "--install", os.environ["BUILD_DIR"], "--prefix", "/prefix"
    run(*command, DESTDIR=str(staged))
    return (staged / "prefix").rename(work / "moved")


def is_stub(header: Path):
    """Whether the header only reports that gloo_rocm lacks a header of Gloo's."""
    return header.read_text().startswith("#error")
