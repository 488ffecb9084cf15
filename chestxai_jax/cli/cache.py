"""List or clear the cache of decoded images."""

import argparse

from input_pipeline.cache import cache_root, cache_sizes, clear_cache


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clear",
        nargs="*",
        metavar="PART",
        help="delete these parts, or all; they are made again when needed",
    )


def run(args: argparse.Namespace) -> None:
    if args.clear is not None:
        names = args.clear or list(cache_sizes())
        clear_cache(names)
        print(f"Cleared: {', '.join(names) or 'nothing'}.")
    print(f"The cache is in {cache_root()} (CHESTXAI_CACHE names another folder).")
    sizes = cache_sizes()
    for name, size in (*sizes.items(), ("in all", sum(sizes.values()))):
        print(f"  {name:<16}{size / 1e6:>12,.1f} MB")
