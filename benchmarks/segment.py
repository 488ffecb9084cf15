"""The seeded cut beside OpenCV's GrabCut: mean Dice, and seconds for one decoded image at a time.

    python benchmarks/segment.py --data=lesions --peers=.venv-peers/bin/python

The folder holds images/, seeds/ and masks/. The cut's constants were chosen on the images at even
positions in sorted order, so the others are reported apart.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.ndimage import distance_transform_edt

from chestxai_jax.explain.egcs import segment
from chestxai_jax.explain.names import find_companions
from chestxai_jax.explain.overlap import overlap_scores
from chestxai_jax.explain.seeds import BACKGROUND, LESION, Seeds, read_mask, read_seeds
from input_pipeline import Preprocessing, find_images, read_image

Cases = list[tuple[np.ndarray, Seeds]]
Result = tuple[list[np.ndarray], float]  # masks, and mean seconds


def nearest_seed(_: np.ndarray, seeds: Seeds) -> np.ndarray:
    return distance_transform_edt(~seeds.lesion) < distance_transform_edt(~seeds.background)


def timed(method: Callable[[np.ndarray, Seeds], np.ndarray], cases: Cases) -> Result:
    method(*cases[0])
    began = time.perf_counter()
    masks = [method(*case) for case in cases]
    return masks, (time.perf_counter() - began) / len(cases)


def grab_cut(python: str, cases: Cases) -> Result:
    pairs = [
        np.stack([picture[..., 0], LESION * seeds.lesion + BACKGROUND * seeds.background]).astype(np.uint8)
        for picture, seeds in cases
    ]
    with tempfile.TemporaryDirectory() as folder:
        given, made = f"{folder}/given.npz", f"{folder}/made.npz"
        np.savez(given, *pairs)
        subprocess.run(
            [python, Path(__file__).parent / "peers" / "opencv_grabcut.py", given, made], check=True
        )
        results = dict(np.load(made))
    return [results[f"arr_{number}"] for number in range(len(cases))], results["seconds"].mean()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--data", required=True, type=Path)
    parser.add_argument(
        "--peers", required=True, help="a Python with benchmarks/peers/requirements.txt installed"
    )
    args = parser.parse_args()

    files = find_images(args.data / "images", Preprocessing())
    seeds, masks = (find_companions(files, args.data / kind, kind) for kind in ("seeds", "masks"))
    pictures = {file: read_image(file, None) for file in files}
    cases = [(picture, read_seeds(seeds[file], picture.shape)) for file, picture in pictures.items()]
    truths = [read_mask(masks[file], picture.shape) for file, picture in pictures.items()]
    results = {
        "ours": timed(segment, cases),
        "OpenCV GrabCut": grab_cut(args.peers, cases),
        "the nearest seed's label": timed(nearest_seed, cases),
    }

    print("| | Dice, held-out half | tuning half | all | seconds per image | time over ours |")
    print("| --- " * 6 + "|")
    for name, (found, seconds) in results.items():
        dice = np.array([overlap_scores(*pair)["dice"] for pair in zip(found, truths, strict=True)])
        means = " | ".join(f"{part.mean():.3f}" for part in (dice[1::2], dice[::2], dice))
        print(f"| {name} | {means} | {seconds:.3f} | {seconds / results['ours'][1]:.1f}x |")


if __name__ == "__main__":
    main()
