"""Whole training epochs of Dual_Pachi: ours beside Keras and PyTorch, in turn, on the same images.

    python benchmarks/train_epoch.py --data=labels.csv --peers=.venv-peers/bin/python

Every contender trains the same network from random weights with AdamW, clipping by norm, label smoothing
and the same augmentation, from pixels that are already decoded. The first epoch warms up and is not counted.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from input_pipeline import DataConfig, load_dataset, write_table

HERE = Path(__file__).parent
# What chestxai_jax.runtime asks of glibc helps the peers too, so they get it.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_ARENA_MAX": "1"}


def run(command: list, environment: dict[str, str]) -> tuple[str, float]:
    """A process's output, and its peak memory in GB."""
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen(
            list(map(str, command)), env=os.environ | environment, stdout=output, stderr=output
        )
        _, status, usage = os.wait4(process.pid, 0)
        output.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{output.read()}")
        return output.read(), usage.ru_maxrss * 1024 / 1e9


def write_inputs(args: argparse.Namespace, folder: Path) -> None:
    dataset = load_dataset(DataConfig(sources=(args.data,), image_size=args.size))
    random = np.random.default_rng(0)
    train, *others = (random.permutation(dataset.rows(part)) for part in ("train", "val", "test"))
    train = train[: args.images // args.batch * args.batch]
    rows = np.concatenate([train, *(part[:24] for part in others)])
    write_table(dataset.manifest.iloc[rows][["file", "label", "patient", "split"]], folder / "labels.csv")
    np.savez(folder / "pixels.npz", pixels=dataset.pixels[train], labels=dataset.labels[train])


def time_ours(python: str, args: argparse.Namespace, folder: Path) -> dict:
    workdir = Path(tempfile.mkdtemp(dir=folder))
    settings = {
        "model.pretrained": False,
        "data.image_size": args.size,
        "train.batch_size": args.batch,
        "train.epochs": args.epochs + 1,
    }
    command = [python, HERE.parent / "train.py", "--config=dual_pachi", f"--data={folder}/labels.csv"]
    _, memory = run(
        [*command, f"--workdir={workdir}", *(f"--config.{k}={v}" for k, v in settings.items())], {}
    )
    environment = json.loads((workdir / "config.json").read_text())["environment"]
    name = "ours: Python {python}, jax {jax}, ".format(**environment["versions"]) + environment["precision"]
    return {
        "name": name,
        "speeds": pd.read_csv(workdir / "history.csv")["images_per_second"].tolist(),
        "memory": memory,
    }


def time_peer(script: str, precision: str, args: argparse.Namespace, folder: Path) -> dict:
    command = [
        args.peers,
        HERE / "peers" / script,
        folder / "pixels.npz",
        args.batch,
        args.epochs + 1,
        precision,
    ]
    output, memory = run(command, ALLOCATOR)
    return json.loads(next(line for line in output.splitlines() if line.startswith('{"name"'))) | {
        "memory": memory
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", default="phantoms")
    parser.add_argument(
        "--peers", required=True, help="a Python with benchmarks/peers/requirements.txt installed"
    )
    parser.add_argument(
        "--also", action="append", default=[], help="another Python with this project installed"
    )
    parser.add_argument("--images", type=int, default=480, help="per epoch")
    parser.add_argument("--epochs", type=int, default=3, help="timed ones")
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--size", type=int, default=224)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(args, folder)
        results = [time_ours(python, args, folder) for python in (sys.executable, *args.also)]
        results.append(time_peer("keras_dual_pachi.py", "float32", args, folder))
        results.append(time_peer("torch_dual_pachi.py", "bfloat16", args, folder))

    print("| | images per second (range) | first row over this | peak memory |\n| --- | --- | --- | --- |")
    for result in results:
        speeds = result["speeds"][1:]
        ratio = np.median(results[0]["speeds"][1:]) / np.median(speeds)
        spread = f"{np.median(speeds):.1f} ({min(speeds):.1f} to {max(speeds):.1f})"
        print(f"| {result['name']} | {spread} | {ratio:.2f}x | {result['memory']:.1f} GB |")


if __name__ == "__main__":
    main()
