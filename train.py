"""`chestxai train`, as a script."""

import sys

from chestxai_jax.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
