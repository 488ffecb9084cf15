"""Download and decode all that training needs, ahead of a job with no network."""

import argparse

from chestxai_jax.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_config_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from input_pipeline import load_dataset
    from input_pipeline.cache import cache_root

    print(load_dataset(options.data_config_from(args)).summary())
    print(f"\nThe images are decoded, in {cache_root()}.")
    if not args.config:
        print("No --config was given, so no pretrained weights were fetched.")
        return

    from chestxai_jax.models import fetch_weights

    fetch_weights(options.config_from(args))
    print("Training with these same options now needs no network.")
