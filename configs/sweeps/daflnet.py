"""DAFLNet's experiments, five runs each: `networks` (M1 to M9 of table 3), `fusions` and `pnsa`."""

from chestxai_jax.settings import require_choice
from chestxai_jax.sweeps.plan import Experiment, Sweep, grid

PAPER = "daflnet:paper"
FUSED_ALONE = {"model.auxiliary_weight": 0.0}
NO_CBAM = FUSED_ALONE | {"model.cbam": False}
D169 = {"model.auxiliary_network": "densenet169"}
NETWORKS: dict[str, dict] = {
    "M1": NO_CBAM | {"model.auxiliary_network": ""},
    "M2": NO_CBAM | {"model.main_network": ""},
    "M3": NO_CBAM | {"model.main_network": ""} | D169,
    "M4": NO_CBAM,
    "M5": NO_CBAM | D169,
    "M6": FUSED_ALONE,
    "M7": FUSED_ALONE | D169,
    "M8": {},
    "M9": D169,
}


def get_sweep(variant: str = "networks") -> Sweep:
    experiments = {
        "networks": [Experiment(name, PAPER, changes) for name, changes in NETWORKS.items()],
        "fusions": grid(PAPER, {"model.fusion": ["concat", "add"]}),
        # PNSA: the weight shapes the loss as well as the decision, so each candidate is trained in full.
        "pnsa": grid(PAPER, {"model.auxiliary_weight": [0.0, 0.1, 0.2, 0.3, 0.4, 0.5]}),
    }
    require_choice("The variant", variant, *experiments)
    return Sweep(experiments[variant], seeds=range(5))
