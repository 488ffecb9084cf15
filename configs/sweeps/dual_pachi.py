"""The Dual_Pachi paper's experiments: `grid` (optimiser, rate and loss) and `ablations`."""

from chestxai_jax.settings import PACHI_RECIPE, require_choice
from chestxai_jax.sweeps.plan import Experiment, Sweep, grid

PAPER = "dual_pachi:paper"
RECIPES: dict[str, list] = {
    "train.optimizer": ["adam", "sgd"],
    "train.learning_rate": [1e-4, 1e-3],
    "train.label_smoothing": [0.1, 0.0],
}


def get_sweep(variant: str = "grid") -> Sweep:
    require_choice("The variant", variant, "grid", "ablations")
    if variant == "grid":
        return Sweep(grid(PAPER, RECIPES))
    return Sweep(
        [
            Experiment("whole", PAPER),
            Experiment("without_block_3", PAPER, {"model.transformer": False}),
            Experiment("without_block_2", PAPER, {"model.second_order": False}),
            Experiment("lightness_share=0.2", PAPER, {"model.lightness_share": 0.2}),
            Experiment("inception_v3", "backbone:inception_v3", PACHI_RECIPE | {"model.pretrained": False}),
        ]
    )
