"""Runs training.py under torchrun, on loopback."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path


def run_training(device, ranks):
    torchrun = sys.executable, "-B", "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"
    here = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    # PowerSGD's hook fails on CPU tensors if it finds a GPU.
    environment = os.environ | ({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {})
    with tempfile.TemporaryDirectory() as directory:
        command = *torchrun, *here, Path(__file__).with_name("training.py"), device, directory
        job = subprocess.run(
            command, env=environment, check=False, capture_output=True, text=True, timeout=500
        )
    print(job.stdout, end="")
    return job
