"""Running a sweep's jobs, each in a process of its own and one at a time on each GPU."""

import logging
import os
import shutil
import signal
import subprocess
import sys
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

from chestxai_jax.sweeps.plan import Job

log = logging.getLogger(__name__)


def gpu_slots() -> list[dict[str, str]]:
    """The environment that confines a job to each GPU; with no GPU, one empty one.

    JAX is not asked, since it would take memory on every card.
    """
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None and shutil.which("nvidia-smi"):
        listing = subprocess.run(
            ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True
        )
        visible = ",".join(listing.stdout.split()) if listing.returncode == 0 else ""
    return [{"CUDA_VISIBLE_DEVICES": gpu} for gpu in (visible or "").split(",") if gpu] or [{}]


def run_jobs(jobs: Sequence[Job], workdir: Path, arguments: Sequence[str]) -> dict[Path, str]:
    """Run `chestxai ARGUMENTS --index=N` for each job. Returns why each failed one did, by its folder."""
    waiting, free = deque(enumerate(jobs)), gpu_slots()
    running: dict[subprocess.Popen, tuple[Job, dict[str, str]]] = {}
    failures = {}
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while waiting or running:
            while waiting and free:
                (index, job), slot = waiting.popleft(), free.pop(0)
                log.info("[%d/%d] %s", index + 1, len(jobs), job.folder)
                (workdir / job.folder).mkdir(parents=True, exist_ok=True)
                with (workdir / job.folder / "log.txt").open("a") as output:
                    command = [sys.executable, "-m", "chestxai_jax", *arguments, f"--index={index}"]
                    process = subprocess.Popen(command, env=os.environ | slot, stdout=output, stderr=output)
                running[process] = job, slot
            time.sleep(0.2)
            for process in [process for process in running if process.poll() is not None]:
                job, slot = running.pop(process)
                free.append(slot)
                if process.returncode:
                    failures[job.folder] = (
                        f"exit status {process.returncode}; see {workdir / job.folder / 'log.txt'}"
                    )
                    log.info("  failed: %s", failures[job.folder])
    finally:
        signal.signal(signal.SIGTERM, before)
        for process in running:
            process.terminate()  # each saves before it stops
        for process in running:
            process.wait()
    return failures
