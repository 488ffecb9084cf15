"""Compare every backbone's whole feature map with timm's, on one image at an even and an odd size.

python -m benchmarks.timm_parity IMAGE --peer-python PYTHON_WITH_TIMM
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import jax
import numpy as np

from chestxai_jax import runtime
from chestxai_jax.backbones import ARCHITECTURES, Backbone
from chestxai_jax.backbones.weights import load_weights, weights_file
from input_pipeline import read_image

SIZES = 224, 225
TOLERANCE = 1e-4


def feature_maps(name: str, variables: dict, images: jax.Array) -> dict:
    def run(x: jax.Array, **stages: str) -> jax.Array:
        return Backbone(ARCHITECTURES[name], **stages).apply(variables, x, False)

    maps = {name: run(images)}
    if name == "inception_v3":
        maps["dual_pachi_trunk"] = run(run(images, last="stem"), first="widen", last="mixed5")
    return maps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("image")
    parser.add_argument("--peer-python", required=True, help="an interpreter that has torch and timm")
    args = parser.parse_args()
    runtime.configure()
    jax.config.update("jax_default_matmul_precision", "highest")
    pictures = {str(size): read_image(args.image, size) / np.float32(255) for size in SIZES}
    errors = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        np.savez(folder / "pictures.npz", **pictures)
        script = ["-m", "tests.backbones.make_references", f"--pictures={folder / 'pictures.npz'}"]
        subprocess.run([args.peer_python, *script, f"--out={folder}"], check=True)

        print(f"{'feature map':22}{'weights':11}{'size':6}largest difference / largest value")
        for name, architecture in ARCHITECTURES.items():
            generated = folder / f"{name}.safetensors"
            kind, file = (
                ("generated", generated) if generated.exists() else ("ImageNet", weights_file(architecture))
            )
            variables = load_weights(architecture, file)
            for size, picture in pictures.items():
                for key, ours in jax.jit(feature_maps, static_argnums=0)(
                    name, variables, picture[None]
                ).items():
                    theirs = np.load(folder / f"{name}-{size}.npz")[key]
                    errors.append(np.abs(np.asarray(ours[0]) - theirs).max() / np.abs(theirs).max())
                    print(f"{key:22}{kind:11}{size:6}{errors[-1]:.1e}", flush=True)
    if not all(error <= TOLERANCE for error in errors):
        sys.exit(f"A difference exceeds {TOLERANCE}.")


if __name__ == "__main__":
    main()
