"""Grad-CAM maps per second: ours beside pytorch-grad-cam, with the same weights on the same decoded images.

    python benchmarks/explain.py RUN IMAGES --peers=.venv-peers/bin/python

RUN is a run of the `backbone` config. Batches hold 8 images; one warms up, then three passes are timed.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from flax.traverse_util import flatten_dict
from train_epoch import ALLOCATOR

import chestxai_jax
from chestxai_jax.backbones.weights import timm_layout
from chestxai_jax.explain.explainer import Explainer
from chestxai_jax.predictor import Predictor
from input_pipeline import decode_images, find_images

PEERS = {"plain": "pytorch-grad-cam, float32", "tuned": "pytorch-grad-cam, tuned"}


def write_weights(predictor: Predictor, folder: Path) -> str:
    """Returns timm's name for the network."""
    ((network, backbone),) = predictor.model.backbones().items()
    variables, tensors = flatten_dict(predictor.variables), {}
    for name, ((collection, *rest), _) in timm_layout(backbone.architecture).items():
        tensor = np.asarray(variables[collection, network, *rest])
        tensors[name] = tensor.transpose(3, 2, 0, 1) if tensor.ndim == 4 else tensor
    np.savez(folder / "weights.npz", **tensors)
    np.savez(folder / "head.npz", **predictor.variables["params"]["head"]["classifier"])
    return backbone.architecture.repository.removeprefix("timm/")


def time_ours(predictor: Predictor, pixels: np.ndarray) -> tuple[list[float], np.ndarray]:
    explainer, speeds = Explainer(predictor), []
    list(explainer.explain(pixels[:8]))
    for _ in range(3):
        began = time.perf_counter()
        maps = np.stack([each.heat for each in explainer.explain(pixels)])
        speeds.append(len(pixels) / (time.perf_counter() - began))
    return speeds, maps


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run")
    parser.add_argument("images")
    parser.add_argument(
        "--peers", required=True, help="a Python with benchmarks/peers/requirements.txt installed"
    )
    parser.add_argument("--count", type=int, default=64, help="images in a pass")
    args = parser.parse_args()

    predictor = chestxai_jax.load(args.run)
    files = find_images(args.images, predictor.run.preprocessing)[: args.count]
    pixels = np.stack([picture for _, picture in decode_images(files, predictor.run.preprocessing)])
    results = {f"ours, {predictor.model.dtype}": time_ours(predictor, pixels)}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "pixels.npy", pixels)
        script = Path(__file__).parent / "peers" / "torch_grad_cam.py"
        command = [args.peers, script, folder, write_weights(predictor, folder)]
        for mode, title in PEERS.items():
            output = subprocess.check_output([*command, mode], env=os.environ | ALLOCATOR)
            results[title] = json.loads(output), np.load(folder / "maps.npy")

    print("| | maps per second (range) | ours over this | median difference from our map |")
    print("| --- " * 4 + "|")
    our_speeds, our_maps = next(iter(results.values()))
    for title, (speeds, maps) in results.items():
        spread = f"{np.median(speeds):.0f} ({min(speeds):.0f} to {max(speeds):.0f})"
        difference = np.median(np.abs(maps - our_maps).max(axis=(1, 2)))
        print(f"| {title} | {spread} | {np.median(our_speeds) / np.median(speeds):.2f}x | {difference:.3f} |")


if __name__ == "__main__":
    main()
