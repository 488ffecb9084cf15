"""An epoch on frozen backbones: from stored features, beside recomputing them at every step.

    python benchmarks/stored_features.py --data=labels.csv

Augmentation is off, so that both ways see the same pictures and their logits can be compared.
"""

import argparse
import time

import jax
import numpy as np

from chestxai_jax import runtime
from chestxai_jax.config_files import load_config, override
from chestxai_jax.training.devices import Devices
from chestxai_jax.training.initial import given_tensors
from chestxai_jax.training.trainer import Trainer
from input_pipeline import DataConfig, load_dataset


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--config", default="ensemble_attention:frozen")
    parser.add_argument("--data", default="phantoms")
    parser.add_argument("--per-class", type=int, default=32, help="training images")
    parser.add_argument("--epochs", type=int, default=3, help="timed ones")
    parser.add_argument("--precision", default="auto")
    args = parser.parse_args()

    runtime.configure()
    config = load_config(args.config)
    config.augment.update(dict.fromkeys(config.augment, 0.0), gamma=1.0)
    changes = {
        "data.sources": (args.data,),
        "data.counts": (args.per_class, 4, 4),
        "precision": args.precision,
    }
    override(config, changes | {"train.epochs": args.epochs + 1, "train.feature_views": 1})
    dataset = load_dataset(DataConfig(**config.data))
    trainer = Trainer(config, dataset, Devices(jax.devices()))
    given = given_tensors(config, trainer.model, dataset.preprocessing, dataset.classes)
    state = trainer.devices.replicate(trainer.initial_state(given))

    def speeds() -> np.ndarray:
        nonlocal state
        batches, seconds = trainer.batches(0), []
        for _ in range(args.epochs + 1):
            began = time.perf_counter()
            for _ in range(trainer.steps_per_epoch):
                state, loss = trainer.step(state, next(batches), config.train.learning_rate)
            loss.block_until_ready()
            seconds.append(time.perf_counter() - began)
        return trainer.steps_per_epoch * config.train.batch_size / np.array(seconds[1:])

    recomputed = speeds()
    before = trainer.validation_probabilities(state)
    trainer.store_features(state.frozen)
    gap = np.abs(np.log(trainer.validation_probabilities(state) / before)).max()
    stored = speeds()
    for name, each in (("recomputed", recomputed), ("stored", stored)):
        print(f"{name}: {np.median(each):.1f} images/s ({each.min():.1f} to {each.max():.1f})")
    print(f"ratio {np.median(stored) / np.median(recomputed):.0f}x, in {trainer.model.dtype}")
    print(f"largest difference in a log-probability: {gap:.1e}")


if __name__ == "__main__":
    main()
