"""pytorch-grad-cam, for explain.py. Arguments: its folder of inputs, timm's name, and plain or tuned."""

import json
import sys
import time
from pathlib import Path

import numpy as np
import timm
import torch
from pytorch_grad_cam import GradCAM

BATCH = 8
folder, name, tuned = Path(sys.argv[1]), sys.argv[2], sys.argv[3] == "tuned"
pixels, head = np.load(folder / "pixels.npy"), np.load(folder / "head.npz")

network = timm.create_model(name, num_classes=0)
weights = {key: torch.from_numpy(value) for key, value in np.load(folder / "weights.npz").items()}
if network.load_state_dict(weights, strict=False).unexpected_keys:
    sys.exit(f"These are not the weights of {name}.")
mean, std = (torch.tensor(network.pretrained_cfg[key])[:, None, None] for key in ("mean", "std"))
kernel, bias = (torch.from_numpy(head[key]) for key in ("kernel", "bias"))


class Classifier(torch.nn.Module):
    """Tuned, it runs in bfloat16 and channels-last, and keeps no gradient ahead of the last map."""

    def __init__(self) -> None:
        super().__init__()
        self.network = network.to(memory_format=torch.channels_last) if tuned else network
        self.last_map = torch.nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=tuned), torch.set_grad_enabled(not tuned):
            x = self.network.forward_features(x.contiguous(memory_format=torch.channels_last) if tuned else x)
        return self.last_map(x.float().requires_grad_()).mean((2, 3)) @ kernel + bias


def explain(batch: np.ndarray) -> np.ndarray:
    return cam((torch.from_numpy(batch).permute(0, 3, 1, 2) / 255 - mean) / std, None)


model = Classifier()
with GradCAM(model, [model.last_map]) as cam:
    explain(pixels[:BATCH])
    speeds = []
    for _ in range(3):
        began = time.perf_counter()
        maps = np.concatenate(
            [explain(pixels[first : first + BATCH]) for first in range(0, len(pixels), BATCH)]
        )
        speeds.append(len(pixels) / (time.perf_counter() - began))
np.save(folder / "maps.npy", maps)
print(json.dumps(speeds))
