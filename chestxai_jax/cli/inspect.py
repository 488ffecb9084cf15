"""Show what would be trained on, and what is wrong with it."""

import argparse

from chestxai_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config_arguments(parser)
    options.add_output_arguments(parser, help="folder for manifest.csv and inspect.html")


def run(args: argparse.Namespace) -> None:
    from chestxai_jax.report.inspection import write_inspection_page
    from input_pipeline import write_table
    from input_pipeline.inspection import inspect_dataset

    config, out = options.data_config_from(args), args.out
    for path in (out / "manifest.csv", out):
        options.check_output(path, args.overwrite, inputs=config.sources)
    inspection = inspect_dataset(config)
    write_table(inspection.dataset.manifest, out / "manifest.csv")
    write_inspection_page(inspection, out / "inspect.html")
    print(inspection.summary())
    print(f"\nWrote {out / 'inspect.html'}, and {out / 'manifest.csv'} to edit and pass back as --data.")
