"""The ResNet18 and the picture that we and pytorch-grad-cam both get. Run, it records that library's maps.

That needs torch, timm and grad-cam; from the repository's root:

    python -m tests.explain.cam_reference
"""

from pathlib import Path

import numpy as np

from tests.backbones.reference_inputs import generated_tensor, picture

REFERENCE = Path(__file__).with_suffix(".npz")
CLASSES = 3
LAYERS = {"block4": "layer4", "block2": "layer2"}  # ours and timm's
STORED = np.s_[..., 1::4, 1::4]


def pixels():
    return np.rint(255 * picture()[:128, :128]).astype(np.uint8)


def record():
    import timm
    import torch
    from pytorch_grad_cam import GradCAM, GradCAMPlusPlus
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    model = timm.create_model("resnet18.a1_in1k", num_classes=CLASSES).eval()
    for key, tensor in model.state_dict().items():
        if tensor.is_floating_point():
            tensor.copy_(torch.from_numpy(generated_tensor(key, tensor.shape)))
    image = (pixels() / 255 - model.pretrained_cfg["mean"]) / model.pretrained_cfg["std"]
    batch = torch.from_numpy(image).float().permute(2, 0, 1).repeat(CLASSES, 1, 1, 1)
    targets = [ClassifierOutputTarget(number) for number in range(CLASSES)]
    maps = {}
    for method, kind in {"gradcam": GradCAM, "gradcam++": GradCAMPlusPlus}.items():
        for ours, theirs in LAYERS.items():
            with kind(model, [getattr(model, theirs)]) as cam:
                maps[f"{method} {ours}"] = cam(batch, targets)[STORED].astype(np.float16)
    np.savez_compressed(REFERENCE, **maps)


if __name__ == "__main__":
    record()
