"""What train_epoch.py passes to a peer, and what it reads back."""

import json
import sys
import time
from collections.abc import Callable

import numpy as np

_arrays = np.load(sys.argv[1])
PIXELS, LABELS = _arrays["pixels"], _arrays["labels"].astype(np.int64)
BATCH, EPOCHS, PRECISION = int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
SIZE, CLASSES = PIXELS.shape[1], int(LABELS.max()) + 1
if PIXELS.shape[-1] != 1:
    sys.exit("The peers are written for grey images.")


def time_epochs(name: str, epoch: Callable[[], float]) -> None:
    """`epoch` trains once on every image, and returns its loss."""
    speeds = []
    for _ in range(EPOCHS):
        began = time.perf_counter()
        if not np.isfinite(epoch()):
            sys.exit("The loss is not finite.")
        speeds.append(len(PIXELS) / (time.perf_counter() - began))
    print(json.dumps({"name": f"{name}, {PRECISION}", "speeds": speeds}))
