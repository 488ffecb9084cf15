"""A real run folder whose model is a small forest, so that commands can be tested without training."""

import json

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier

from chestxai_jax.runs import HISTORY, Run
from chestxai_jax.settings import default_config
from chestxai_jax.training import workdir
from input_pipeline import DataConfig, load_dataset, write_table


class StandIn:
    """Has `Predictor`'s interface. It sees corner marks, and too little of the lungs to avoid mistakes."""

    def __init__(self, folder, source, **data):
        config = default_config()
        config.model.name = "stand_in"
        config.data.update(sources=(str(source),), image_size=48, val_fraction=0.2, test_fraction=0.4, **data)
        self.dataset = load_dataset(DataConfig(**config.data))
        workdir.create(folder, config, self.dataset)
        history = {
            "epoch": [1, 2],
            "train_loss": [1.0, 0.5],
            "val_loss": [0.7, 0.9],
            "val_accuracy": [0.6, 0.5],
        }
        write_table(pd.DataFrame(history).assign(seconds=3.0), folder / HISTORY)
        self.run, self.classes = Run(folder), self.dataset.classes
        rows = self.dataset.rows("train")
        self._forest = ExtraTreesClassifier(20, random_state=0)
        self._forest.fit(self.dataset.pixels[rows].reshape(len(rows), -1), self.dataset.labels[rows])

    def probabilities(self, pixels, rows):
        return 0.97 * self._forest.predict_proba(np.reshape(pixels[rows], (len(rows), -1))) + 0.03 / len(
            self.classes
        )


def read_json(path):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(path.read_bytes(), parse_constant=refuse)
