"""Runs programs for the packaging tests."""

import os
import subprocess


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
