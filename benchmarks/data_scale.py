"""How the time and memory of loading grow from 20,000 to 200,000 files.

    python -m benchmarks.data_scale FOLDER [--generate-only]

FOLDER keeps the generated files (about 1 GB) for later runs. They are small noise pictures in
`class/patient/` folders, four to a patient; one in a hundred is a re-saved copy of another patient's.
"""

import argparse
import os
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

from input_pipeline import DataConfig, atomic_write, load_dataset
from input_pipeline.duplicates import duplicate_groups
from input_pipeline.sources import list_source
from input_pipeline.splits import assign_parts
from input_pipeline.survey import survey

COUNTS = (20_000, 200_000)
SIDE = 32


def generate(folder: Path, count: int) -> None:
    random = np.random.default_rng(count)
    with atomic_write(folder) as temporary:
        for number in range(count):
            patient = temporary / "ABCD"[number // 100 % 4] / f"patient{number // 4}"
            patient.mkdir(parents=True, exist_ok=True)
            picture = Image.fromarray(random.integers(0, 256, (SIDE, SIDE), np.uint8))
            if number % 100 == 0:
                original = picture
            if number % 100 == 99:
                original.save(patient / f"{number}.jpg", quality=90)
            else:
                picture.save(patient / f"{number}.png", compress_level=0)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(folder: Path) -> dict[str, float]:
    config = DataConfig(sources=(str(folder),), image_size=SIDE)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["CHESTXAI_CACHE"] = cache
        figures = {
            f"{which} start (s)": seconds(partial(load_dataset, config)) for which in ("first", "second")
        }
        figures["peak memory (MB)"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        found = survey(config, config.preprocessing())
        return figures | {
            "scan (s)": seconds(partial(list_source, str(folder), config)),
            "duplicate search (s)": seconds(partial(duplicate_groups, found.stored.fingerprints)),
            "split (s)": seconds(partial(assign_parts, found.rows, found.copies, config)),
            "copies found": len(found.copies) - len(np.unique(found.copies)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--generate-only", action="store_true")
    args = parser.parse_args()
    folders = {count: args.folder / str(count) for count in COUNTS}
    for count, folder in folders.items():
        if not folder.exists():
            generate(folder, count)
    if args.generate_only:
        return
    # A fresh process for each size, so that each has its own peak.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        table = pd.DataFrame(dict(zip(COUNTS, pool.map(measure, folders.values()), strict=True)))
    print(table.assign(growth=table[COUNTS[1]] / table[COUNTS[0]]).round(2).to_string())


if __name__ == "__main__":
    main()
