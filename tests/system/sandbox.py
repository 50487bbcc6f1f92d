"""Namespaces for a test program: no network leads in or out, and no process outlives it."""

import os
import shutil
import subprocess
import sys

MARKER = "GLOO_ROCM_TEST_IS_IN_SANDBOX"


def enter_sandbox(programs, trial="true"):
    """Runs this program again in there, where this returns "". Returns why not, if it cannot.

    The test needs the `programs`, and what the shell command `trial` does in such namespaces.
    """
    if os.environ.pop(MARKER, None):
        return ""
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    for program in ("unshare", *programs):
        if not shutil.which(program):
            return f"{program} is not installed"
    unshare = ["unshare", "--net", "--uts", "--mount", "--pid", "--mount-proc", "--kill-child"]
    if os.geteuid() != 0:
        unshare.append("--map-root-user")
    tried = subprocess.run(
        [*unshare, "sh", "-c", trial], check=False, capture_output=True, text=True
    )
    if tried.returncode != 0:
        return f"namespaces are not allowed here: {tried.stderr.strip()}"
    # A shell is the first process there, because that one must collect the orphans.
    again = "sh", "-c", '"$@"; exit', "sh", sys.executable, "-B", *sys.argv
    os.execvpe("unshare", [*unshare, *again], os.environ | {MARKER: "1"})
