"""The public sets that the papers use, from Kaggle or from a folder where one is already unpacked."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from input_pipeline.cache import cache_dir
from input_pipeline.errors import UserError
from input_pipeline.files import atomic_write
from input_pipeline.manifest import Listing
from input_pipeline.scan import scan_folder
from input_pipeline.sources.class_folders import list_class_folders


@dataclass(frozen=True)
class PublicSet:
    handle: str
    folder: str  # the one that holds the images, inside the download


PUBLIC_SETS = {
    "radiography": PublicSet("tawsifurrahman/covid19-radiography-database", "COVID-19_Radiography_Dataset"),
    "kermany": PublicSet("paultimothymooney/chest-xray-pneumonia", "chest_xray"),
    "sait": PublicSet("unaissait/curated-chest-xray-image-dataset-for-covid19", "Curated X-Ray Dataset"),
}

_KERMANY_PATIENT = re.compile(r"person\d+_(bacteria|virus)|(NORMAL\d*-)?IM-\d+")


def list_public_set(name: str, root: str) -> Listing:
    folder = Path(root or _download(name))
    inner = folder / PUBLIC_SETS[name].folder
    if root and not inner.is_dir() and folder.name != inner.name:
        raise UserError(f"--data-root={root} does not hold {inner.name!r}, the folder of the {name} set.")
    listing = list_class_folders(
        scan_folder(str(inner if inner.is_dir() and inner.name != folder.name else folder))
    )
    if name != "kermany":
        return listing
    note = (
        "Kermany's own validation part is too small to choose a model on, so it has joined the training part."
    )
    return replace(listing, rows=_kermany(listing.rows), notes=[*listing.notes, note])


def _kermany(rows: pd.DataFrame) -> pd.DataFrame:
    # The numbers in the file names start again in each part and for each kind of pneumonia.
    parts = rows["split"].replace("val", "train")
    matches = (_KERMANY_PATIENT.match(Path(file).name) for file in rows["file"])
    patients = [f"{part}-{match[0]}" if match else "" for part, match in zip(parts, matches, strict=True)]
    return rows.assign(split=parts, patient=patients)


def _download(name: str) -> str:
    """kagglehub asks Kaggle for the newest version even when it has one, so the place is remembered here."""
    handle = PUBLIC_SETS[name].handle
    memo = cache_dir("downloads") / f"{name}.txt"
    if memo.exists() and Path(remembered := memo.read_text("utf-8")).is_dir():
        return remembered
    import kagglehub

    try:
        folder = kagglehub.dataset_download(handle)
    except Exception as error:  # network, account and disk errors share no base class
        raise UserError(
            f"Cannot download {name} from Kaggle ({handle}): {error}\n"
            f"Run `chestxai prepare --data={name}` where there is a network, "
            "or unpack the set yourself and add --data-root=FOLDER."
        ) from error
    with atomic_write(memo) as temporary:
        temporary.write_text(folder, "utf-8")
    return folder
