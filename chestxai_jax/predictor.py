"""A trained model, ready for new images."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from os import PathLike

import jax
import numpy as np
import pandas as pd

from chestxai_jax import runtime
from chestxai_jax.models import build_model
from chestxai_jax.predictions import predictions_table
from chestxai_jax.runs import Run
from chestxai_jax.training.checkpoints import best_weights
from chestxai_jax.training.devices import Devices
from chestxai_jax.training.inference import Probabilities, Rows
from input_pipeline import UserError, decode_images, find_images

PathName = str | PathLike[str]


class Predictor:
    def __init__(self, run: PathName) -> None:
        runtime.configure()
        self.run = Run(run)
        self.classes = self.run.classes
        precision = runtime.resolve_precision(self.run.config.precision)
        self.model = build_model(self.run.config, len(self.classes), precision)
        devices = Devices(jax.local_devices())
        self.variables = devices.replicate(best_weights(self.run))
        self._inference = Probabilities(self.model, devices)

    def probabilities(self, pixels: Rows, rows: np.ndarray) -> np.ndarray:
        """(len(rows), classes) for the uint8 pictures `pixels[rows]`."""
        return self._inference(self.variables, pixels, rows)

    def predict(
        self, paths: PathName | Iterable[PathName], on_error: Callable[[UserError], None] | None = None
    ) -> pd.DataFrame:
        """One row for each image in these files and folders.

        A file that cannot be read raises UserError; or, given `on_error`, goes to it and gets no row.
        """
        paths = [paths] if isinstance(paths, str | PathLike) else paths
        preprocessing = self.run.preprocessing
        found = find_images([str(path) for path in paths], preprocessing)
        files: list[str] = []

        def readable() -> Iterator[np.ndarray]:
            for file, picture in decode_images(found, preprocessing):
                if not isinstance(picture, UserError):
                    files.append(file)
                    yield picture
                elif on_error:
                    on_error(picture)
                else:
                    raise picture

        pictures, parts = readable(), [np.empty((0, len(self.classes)))]
        while batch := list(islice(pictures, self._inference.batch_size)):
            parts.append(self.probabilities(np.stack(batch), np.arange(len(batch))))
        return predictions_table(files, np.concatenate(parts), self.classes)
