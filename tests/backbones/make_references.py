"""Record timm's feature maps. Needs torch and timm; run from the repository's root:

    python -m tests.backbones.make_references

With --pictures and --out, it writes whole maps and the generated weights for benchmarks/timm_parity.py.
"""

import argparse
from pathlib import Path

import numpy as np
import safetensors.torch
import timm
import torch

from tests.backbones.reference_inputs import GENERATED, REFERENCES, generated_tensor, picture, sample

TIMM_NAMES = {
    "inception_v3": "inception_v3.tv_in1k",
    "densenet121": "densenet121.tv_in1k",
    "densenet169": "densenet169.tv_in1k",
    "densenet201": "densenet201.tv_in1k",
    "efficientnet_b7": "tf_efficientnet_b7.ra_in1k",
    "efficientnetv2_s": "tf_efficientnetv2_s.in21k_ft_in1k",
    "inception_resnet_v2": "inception_resnet_v2.tf_in1k",
    "resnet18": "resnet18.a1_in1k",
    "resnet50": "resnet50.a1_in1k",
    "vgg16": "vgg16.tv_in1k",
    "xception": "legacy_xception.tf_in1k",
}


def create(name):
    model = timm.create_model(TIMM_NAMES[name], pretrained=name not in GENERATED).eval()
    if name in GENERATED:
        for key, tensor in model.state_dict().items():
            if tensor.is_floating_point():
                tensor.copy_(torch.from_numpy(generated_tensor(key, tensor.shape)))
    return model


def feature_maps(name, model, image):
    """(H, W, C) maps by name. Inception also gives the map that ends Dual_Pachi's trunk."""
    x = (image - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    maps = {}
    if name == "inception_v3":
        model.Mixed_6c.register_forward_hook(lambda _, __, y: maps.update(dual_pachi_trunk=y))
    maps[name] = model.forward_features(torch.from_numpy(x).float().permute(2, 0, 1)[None])
    return {key: y[0].permute(1, 2, 0).numpy() for key, y in maps.items()}


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pictures", type=Path, help="an .npz of (H, W, channels) arrays in [0, 1]")
    parser.add_argument("--out", type=Path, default=REFERENCES)
    args = parser.parse_args()
    args.out.mkdir(exist_ok=True)
    for name in TIMM_NAMES:
        model = create(name)
        if args.pictures:
            for label, image in np.load(args.pictures).items():
                np.savez(args.out / f"{name}-{label}.npz", **feature_maps(name, model, image))
            if name in GENERATED:
                safetensors.torch.save_file(model.state_dict(), args.out / f"{name}.safetensors")
            continue
        mirrored = feature_maps(name, model, picture()[:, ::-1])[name]
        for key, y in feature_maps(name, model, picture()).items():
            np.savez(args.out / f"{key}.npz", shape=y.shape, values=sample(y))
        change = np.abs(y - mirrored).max() / np.abs(y).max()
        assert change > 0.05, (
            f"{name} hardly depends on its input ({change:.1e}), so a match would prove little"
        )


if __name__ == "__main__":
    main()
