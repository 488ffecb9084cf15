"""However a run is stopped, the same command ends it as if it never had been."""

import os
import random
import shutil
import signal
import time

import pandas as pd
import pytest

from chestxai_jax.training import checkpoints, workdir
from chestxai_jax.training.trainer import Trainer

# A threshold that nothing meets makes the rate fall after every epoch but the first.
STATEFUL = [
    "--config.train.epochs=4",
    "--config.train.schedule=plateau",
    "--config.train.plateau_patience=1",
    "--config.train.plateau_threshold=100",
    "--config.train.accumulate=2",
    "--config.train.average_decay=0.9",
    "--config.train.balance=oversample",
]


@pytest.fixture(scope="module")
def command(tiny_training):
    return [*tiny_training, *STATEFUL]


@pytest.fixture(scope="module")
def uninterrupted(cli, command, tmp_path_factory):
    run = tmp_path_factory.mktemp("uninterrupted")
    cli(*command, f"--workdir={run}")
    return run


def assert_same_run(run, other):
    assert (run / "predictions.csv").read_bytes() == (other / "predictions.csv").read_bytes()
    ours, theirs = (pd.read_csv(each / "history.csv").iloc[:, :5] for each in (run, other))
    pd.testing.assert_frame_equal(ours, theirs, check_exact=True)


def test_the_plateau_lowers_the_rate_and_only_needed_checkpoints_stay(uninterrupted):
    history = pd.read_csv(uninterrupted / "history.csv")
    assert (history["learning_rate"] / history["learning_rate"][0]).tolist() == pytest.approx(
        [1, 1, 0.2, 0.04]
    )
    best = {6 * (history["val_loss"][:epochs].idxmin() + 1) for epochs in (3, 4)}
    assert set(checkpoints.saved_steps(uninterrupted)) == {18, 24, *best}


def test_ctrl_c_and_sigterm_save_first(cli, command, uninterrupted, tmp_path, monkeypatch):
    step = Trainer.step
    signals = {9: signal.SIGINT, 18: signal.SIGTERM}  # within an epoch, and at the end of one

    def signalling(self, state, *rest):
        if number := signals.get(int(state.step) + 1):
            os.kill(os.getpid(), number)
        return step(self, state, *rest)

    monkeypatch.setattr(Trainer, "step", signalling)
    for at, number in signals.items():
        with pytest.raises(SystemExit) as stop:
            cli(*command, f"--workdir={tmp_path}")
        assert (stop.value.code, checkpoints.saved_steps(tmp_path)[0]) == (128 + number, at)
    cli(*command, f"--workdir={tmp_path}")
    assert_same_run(tmp_path, uninterrupted)


def test_a_damaged_latest_checkpoint_is_set_aside(cli, command, uninterrupted, tmp_path):
    run = shutil.copytree(uninterrupted, tmp_path / "run")
    for name in ("metrics.json", "predictions.csv"):
        (run / name).unlink()
    for file in (run / "checkpoints/24/training").rglob("d/*"):
        file.write_bytes(file.read_bytes()[:10])
    cli(*command, f"--workdir={run}")
    assert_same_run(run, uninterrupted)
    assert len(list(run.glob("checkpoints/damaged-24*"))) == 1


def test_a_finished_run_is_left_alone(cli, command, uninterrupted, tmp_path, capsys):
    run = shutil.copytree(uninterrupted, tmp_path / "run")
    before = (run / "metrics.json").stat().st_mtime_ns, sorted(run.rglob("*"))
    cli(*command, f"--workdir={run}")
    assert "already finished" in capsys.readouterr().out
    assert ((run / "metrics.json").stat().st_mtime_ns, sorted(run.rglob("*"))) == before


def test_another_config_is_refused_by_name(cli, command, uninterrupted):
    with pytest.raises(SystemExit, match=r"seed: 0 there, 7 now\n  train.epochs: 4 there, 5 now"):
        cli(*command, f"--workdir={uninterrupted}", "--config.train.epochs=5", "--config.seed=7")


def test_other_data_is_refused_but_moved_data_is_not(cli, command, uninterrupted, phantom_table, tmp_path):
    run = shutil.copytree(uninterrupted, tmp_path / "run")
    table = shutil.copytree(phantom_table.parent, tmp_path / "moved") / phantom_table.name
    cli(*command, f"--workdir={run}", f"--config.data.sources={table}")
    rows = pd.read_csv(table)
    rows.loc[0, "label"] = rows["label"][1]
    rows.drop(5).to_csv(table, index=False)
    with pytest.raises(
        SystemExit, match=f"1 gone.*{rows['file'][5]}; 1 with another label.*{rows['file'][0]}"
    ):
        cli(*command, f"--workdir={run}", f"--config.data.sources={table}")


def test_a_folder_of_other_results_and_a_busy_one_are_refused(cli, command, tmp_path):
    (tmp_path / "history.csv").write_text("mine")
    with pytest.raises(SystemExit, match=r"not a run, but holds history\.csv"):
        cli(*command, f"--workdir={tmp_path}")
    assert (tmp_path / "history.csv").read_text() == "mine"
    with workdir.locked(tmp_path), pytest.raises(SystemExit, match="Another training is running"):
        cli(*command, f"--workdir={tmp_path}")


@pytest.mark.slow
def test_kill_9_at_random_moments(spawn, command, uninterrupted, tmp_path):
    """A save follows every step, so most kills land inside one."""
    words, moments = (
        [*command, f"--workdir={tmp_path}", "--config.train.checkpoint_minutes=0"],
        random.Random(0),
    )
    for reached in (0, 3, 8, 12, 17, 24):
        process = spawn(*words)
        while (
            not (tmp_path / "config.json").exists()
            or max(checkpoints.saved_steps(tmp_path), default=0) < reached
        ):
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.01)
        time.sleep(moments.uniform(0, 0.3))
        process.kill()
        assert process.wait() == -signal.SIGKILL
    process = spawn(*words)
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert_same_run(tmp_path, uninterrupted)
