import itertools
import resource
import zipfile

import pandas as pd
import pytest
import torch
from helpers import config, execute, metrics, numbers, start, take_over
from PIL import Image

from worldsweep.runner.checkpoint import Checkpoint, read_state
from worldsweep.runner.loop import Diverged, Interrupted
from worldsweep.runner.training import UpdateMetrics
from worldsweep.store.errors import UserError

SMALL = "recipe=smoke env=counting env.shortest=8 steps=60 agent.chunk_length=3 eval.every=4 log_every=1"


class Crash(BaseException):
    """Stands for a kill: the run gets no chance to save."""


def stopping_after(count, error):
    calls = itertools.count(1)

    def pause(_):
        if next(calls) == count:
            raise error

    return pause


@pytest.mark.parametrize(("error", "every"), [(Interrupted, 1000), (Crash, 0), (Crash, 1000)])
def test_stopped_anywhere_a_run_resumes_to_the_same_numbers(tmp_path, error, every):
    execute(SMALL, tmp_path / "whole")
    composed = config(f"{SMALL} checkpoint_every={every}")
    stops = 0
    for patience in itertools.count(2, 2 if error is Interrupted or not every else 40):
        try:
            start(composed, tmp_path / "broken").execute(stopping_after(patience, error))
            break
        except error:
            stops += 1
    assert stops >= 3
    assert numbers(tmp_path / "broken") == numbers(tmp_path / "whole")


def test_evaluating_and_logging_change_nothing(tmp_path):
    execute(SMALL, tmp_path / "often")
    execute(f"{SMALL} eval.every=0 log_every=10 eval.validation_episodes=7", tmp_path / "seldom")
    often, seldom = (
        [row for row in metrics(tmp_path / name) if "validation/train/return" not in row]
        for name in ("often", "seldom")
    )
    assert len(seldom) == 3 < len(often)
    assert all(row in often for row in seldom)


def test_seeds_differ_but_are_evaluated_on_the_same_untrained_episodes(tmp_path):
    def lengths(name, split):  # here a length is fixed by the episode's start
        return (
            pd.read_csv(tmp_path / name / "episodes.csv").query("split == @split")["length"].tail(8).tolist()
        )

    command = f"{SMALL} env.shortest=2 steps=120 eval.episodes=8 eval.validation_episodes=8"
    for name, more in [("a", "seed=0"), ("b", "seed=1"), ("c", "eval.seed=1")]:
        run = execute(f"{command} {more}", tmp_path / name)
    assert metrics(tmp_path / "a")[0] != metrics(tmp_path / "b")[0]
    assert lengths("a", "test") == lengths("b", "test") != lengths("c", "test")
    assert lengths("a", "validation") == lengths("b", "validation") != lengths("a", "test")
    assert run.training.env.stream[0] not in (2, 3)


def test_the_files_hold_what_they_promise(tmp_path):
    execute("recipe=smoke env.resolution=32", tmp_path)
    episodes = pd.read_csv(tmp_path / "episodes.csv")
    assert list(episodes) == ["step", "update", "split", "task", "episode", "return", "success", "length"]
    assert episodes.groupby(["split", "step", "update"]).size().to_dict() == {
        ("validation", 280, 10): 2,
        ("validation", 400, 20): 2,
        ("test", 400, 20): 3,
    }
    assert set(episodes["length"]) == {200}
    assert metrics(tmp_path)[-1]["test/train/return"] == pytest.approx(episodes["return"].tail(3).mean())
    with Image.open(tmp_path / "episode.gif") as film, Image.open(tmp_path / "imagined.png") as sheet:
        assert film.n_frames > 50
        assert sheet.width > 5 * sheet.height
    assert [path.name for path in (tmp_path / "checkpoint").iterdir()] == ["state.pt"]


def test_more_episodes_than_one_batch_are_all_different(tmp_path):
    execute("agent=random env.resolution=16 eval.episodes=300", tmp_path)
    test = pd.read_csv(tmp_path / "episodes.csv").query("split == 'test'")
    assert test["episode"].tolist() == list(range(300))
    assert test["return"].is_unique


def test_a_loss_that_is_not_finite_is_divergence(tmp_path):
    with pytest.raises(Diverged, match=r"became (nan|inf) at step \d+, update [1-3]$"):
        execute(f"{SMALL} agent.learning_rate=1e30", tmp_path)
    assert "test" not in (tmp_path / "episodes.csv").read_text()


@pytest.mark.parametrize("occasion", ["log_every=5", "eval.every=5", "checkpoint_every=0", "seed=0"])
def test_losses_that_arrive_late_are_checked_before_anything_is_kept(tmp_path, monkeypatch, occasion):
    """As on a GPU. The loss is nan for one update only, so nothing else would notice."""
    monkeypatch.setattr(UpdateMetrics, "ready", False)
    run = start(config(f"agent=scripted steps=40 {occasion}"), tmp_path)
    run.parts.agent.update = lambda number: {"loss": torch.tensor(torch.nan if number == 2 else 1.0)}
    with pytest.raises(Diverged, match="loss became nan"):
        run.execute(lambda _: None)
    assert not run.records.rows
    assert all(read_state(path)["training"]["update"] <= 2 for path in tmp_path.glob("checkpoint/[ps]*.pt"))


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_loading_a_checkpoint_runs_no_code(tmp_path):
    torch.save({"format": 1, "pieces": [], "trap": Trap()}, tmp_path / "state.pt")
    with pytest.raises(UserError, match="more than tensors"):
        read_state(tmp_path / "state.pt")
    assert not (tmp_path / "sprung").exists()


def test_a_damaged_or_newer_checkpoint_is_refused(tmp_path):
    checkpoint = Checkpoint(take_over(tmp_path))
    checkpoint.save({"weights": torch.full((100,), 65, dtype=torch.uint8)}, {})
    whole = checkpoint.path.read_bytes()
    for damaged in (whole[:-50], whole.replace(b"A" * 100, b"A" * 99 + b"B")):
        checkpoint.path.write_bytes(damaged)
        with pytest.raises(UserError, match="damaged"):
            checkpoint.load()
    torch.save({"format": 3}, checkpoint.path)
    with pytest.raises(UserError, match="format 3"):
        checkpoint.load()


@pytest.mark.parametrize("command", [SMALL, "agent=ddqn recipe=smoke env.size=4 eval.tasks=[train]"])
@pytest.mark.parametrize("victim", ["state.pt", "replay-*.pt"])
def test_a_damaged_checkpoint_yields_to_the_one_before(tmp_path, caplog, command, victim):
    execute(command, tmp_path / "whole")
    composed, saved = config(f"{command} checkpoint_every=0"), tmp_path / "broken" / "checkpoint"

    def pause(_):  # just after a save that added a piece
        both = [read_state(path)["pieces"] for path in saved.glob("[ps]*.pt")]
        if len(both) == 2 and both[0] != both[1] and all(both):
            raise Crash

    with pytest.raises(Crash):
        start(composed, saved.parent).execute(pause)
    newest = read_state(saved / "state.pt")["pieces"][-1]
    (saved / victim.replace("*", newest)).write_bytes(b"rot")
    start(composed, saved.parent).execute(lambda _: None)
    assert "Going on from the checkpoint before" in caplog.text
    assert numbers(saved.parent) == numbers(tmp_path / "whole")


def test_a_save_cut_short_leaves_the_last_one_whole(tmp_path):
    def piece(value):
        return {"frames": torch.full((1000,), value)[:1]}

    checkpoint = Checkpoint(take_over(tmp_path))
    checkpoint.save({"step": 1}, {"a": piece(1)})
    first = checkpoint.path.with_name("replay-a.pt")
    written, limits = first.stat(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*state\.pt"):
            checkpoint.save({"step": torch.zeros(1 << 20)}, {"a": piece(1), "b": piece(2)})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    resumed = Checkpoint(take_over(tmp_path))
    assert resumed.load()[0]["step"] == 1
    resumed.save({"step": 2}, {"a": piece(1), "b": piece(3)})
    assert [each["frames"].item() for each in resumed.load()[1]] == [1, 3]
    assert first.stat().st_mtime_ns == written.st_mtime_ns
    assert sum(member.file_size for member in zipfile.ZipFile(first).infolist()) < 1000


def test_the_new_pieces_of_a_save_share_files_which_go_when_all_their_pieces_have(tmp_path, monkeypatch):
    monkeypatch.setattr("worldsweep.runner.checkpoint.FILE_BYTES", 5 * 8)
    checkpoint = Checkpoint(take_over(tmp_path))
    for numbers_kept, files in [(range(7), [4, 6]), (range(3, 9), [4, 6, 8]), (range(5, 9), [6, 8])]:
        checkpoint.save({}, {str(n): {"n": torch.tensor(n)} for n in numbers_kept}, final=True)
        assert sorted(path.stem for path in tmp_path.glob("*/replay-*")) == [f"replay-{n}" for n in files]
        checkpoint = Checkpoint(take_over(tmp_path))
        assert [piece["n"].item() for piece in checkpoint.load()[1]] == [*numbers_kept]
