"""How far a run has come: all of its state that lives on the host."""

from dataclasses import dataclass, field

from chestxai_jax.runs import best_epoch
from chestxai_jax.settings import TrainConfig


@dataclass
class Progress:
    """The step fixes the data position and the random keys; the history, plateau and early stopping."""

    step: int = 0
    best_step: int = 0  # 0 until an epoch has ended
    history: list[dict[str, float]] = field(default_factory=list)
    # Of the epoch under way:
    loss_sum: float = 0.0
    seconds: float = 0.0

    def end_epoch(self, row: dict[str, float], monitor: str) -> None:
        self.history.append(row)
        self.loss_sum = self.seconds = 0.0
        if best_epoch(self.history, monitor) == len(self.history):
            self.best_step = self.step

    def finished(self, config: TrainConfig) -> bool:
        epochs = len(self.history)
        since_best = epochs - best_epoch(self.history, config.monitor) if epochs else 0
        return epochs >= config.epochs or 0 < config.patience <= since_best
