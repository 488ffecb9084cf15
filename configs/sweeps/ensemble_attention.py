"""The attention ensemble's experiments: `grid`, `backbones`, `ablations` and `classes`."""

from chestxai_jax.configs.sweeps.dual_pachi import RECIPES
from chestxai_jax.settings import PACHI_RECIPE, require_choice
from chestxai_jax.sweeps.plan import Experiment, Sweep, grid

BACKBONES = "densenet201", "efficientnet_b7", "inception_v3", "inception_resnet_v2", "vgg16", "xception"
CONCATENATION = {"model.transformer": False, "model.second_order": False}
# Under the Radiography set's names.
CLASSES = {
    2: ("COVID", "Normal"),
    3: ("COVID", "Normal", "Viral Pneumonia"),
    4: ("COVID", "Lung_Opacity", "Normal", "Viral Pneumonia"),
}


def get_sweep(variant: str = "grid", paper: str = "ensemble_attention:paper") -> Sweep:
    alone = PACHI_RECIPE | {"train.label_smoothing": 0.0}
    experiments = {
        "grid": grid(paper, RECIPES),
        "backbones": [Experiment(name, f"backbone:{name}", alone) for name in BACKBONES],
        "ablations": [Experiment("whole", paper), Experiment("concatenation", paper, CONCATENATION)],
        "classes": [
            Experiment(f"{n}_classes", paper, {"data.classes": names}) for n, names in CLASSES.items()
        ],
    }
    require_choice("The variant", variant, *experiments)
    return Sweep(experiments[variant])
