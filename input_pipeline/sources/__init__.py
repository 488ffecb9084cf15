"""Every kind of source ends as rows of a manifest; nothing later knows which kind it was."""

from pathlib import Path

from input_pipeline.cache import cache_dir, cached_folder
from input_pipeline.config import DataConfig
from input_pipeline.errors import UserError
from input_pipeline.files import absolute
from input_pipeline.manifest import Listing
from input_pipeline.phantoms import write_phantoms
from input_pipeline.scan import scan_folder
from input_pipeline.sources.class_folders import list_class_folders
from input_pipeline.sources.label_table import list_label_table, table_in
from input_pipeline.sources.public import PUBLIC_SETS, list_public_set
from input_pipeline.sources.tfds import list_tfds
from input_pipeline.tables import TABLE_SUFFIXES


def list_source(source: str, config: DataConfig) -> Listing:
    """A name comes before a folder of that name, which `./NAME` reaches."""
    root = absolute(Path(config.root).expanduser()) if config.root else ""
    if root and not Path(root).is_dir():
        raise UserError(f"--data-root: there is no folder {root}.")
    if source == "phantoms":
        return _list_phantoms()
    if source in PUBLIC_SETS:
        return list_public_set(source, root)
    if source.startswith("tfds:"):
        return list_tfds(source.removeprefix("tfds:"), root)

    path = Path(absolute(Path(source).expanduser()))
    if path.is_dir():
        return _list_folder(path, config)
    if not path.exists():
        raise UserError(
            f"There is no file or folder {path}. --data takes a folder, a label table, "
            f"tfds:NAME, or one of: {', '.join(PUBLIC_SETS)}, phantoms."
        )
    if path.suffix.lower() not in TABLE_SUFFIXES:
        raise UserError(
            f"{path} is neither a folder nor a label table (.csv, .tsv, .xlsx). "
            "Unpack an archive first, and save any other kind of table as CSV."
        )
    return list_label_table(path, root, config)


def _list_folder(folder: Path, config: DataConfig) -> Listing:
    # Going by the class folders alone would lose the table's patients and split.
    if table := table_in(folder, config):
        listing = list_label_table(table, str(folder), config, count_unlisted=True)
        listing.notes.insert(0, "The label table inside the folder gives the images and their classes.")
        return listing
    return list_class_folders(scan_folder(str(folder)))


def _list_phantoms() -> Listing:
    folder = cached_folder(
        cache_dir("phantoms") / "v2", lambda empty: write_phantoms(empty, 200, size=192, seed=0, masks=True)
    )
    rows = list_class_folders(scan_folder(str(folder))).rows
    return Listing(rows.assign(patient=[Path(file).stem for file in rows["file"]], synthetic="yes"))
