"""Every agent from the command line, on each device."""

from pathlib import Path

from helpers import background, cli, metrics, status, wait_until

from worldsweep.store.lease import local_process

SETS = "env.size=3 steps=1280 eval.tasks=[train] eval.controls=false planner=none"
PLANET = "agent=planet steps=240 agent.updates=32 planner.horizon=2 planner.iterations=1"
CONDITIONS = [
    f"{PLANET} env.resolution=16 agent.value.enabled=true",
    f"{PLANET} env=gym env.id=CartPole-v1",
    "agent=tdmpc2 env.resolution=16",
    *(f"agent={name} {SETS}" for name in ("ddqn", "dyna", "dyna_star")),
    *(
        f"agent={name} {SETS.removesuffix(' planner=none')}"
        for name in ("cp", "up", "wm_cp", "noset", "cp_graph")
    ),
]


def test_every_agent_trains_is_evaluated_often_is_killed_and_resumes(device):
    command = (
        f"-m recipe=smoke device={device.type} log_every=1 checkpoint_every=0.1 eval.every=4 eval.episodes=2 "
        "eval.validation_episodes=1 cluster.workers=2"
    )
    conditions, killed = f"hydra.sweeper.conditions={CONDITIONS}".replace(", ", ","), set()

    def kill_those_under_way():
        for folder in {*Path("results").glob("*/*/seed0")} - killed:
            saved = (folder / "checkpoint/state.pt").exists()
            if saved and "validation" in (folder / "metrics.jsonl").read_text():
                local_process(folder).kill()
                killed.add(folder)
        return sweep.poll() is not None

    with background(command, conditions) as sweep:
        wait_until(kill_those_under_way, seconds=400)
    assert len(killed) == len(CONDITIONS)
    code, output = cli(command, conditions)
    assert (code, "through Python" in output) == (0, False), output
    for folder in killed:
        assert [each["device"].partition(":")[0] for each in status(folder)["provenance"]] == [
            device.type
        ] * 2
        assert "Resumed at" in (folder / "log.txt").read_text()
        updates = [row["update"] for row in metrics(folder) if any(key.startswith("loss") for key in row)]
        assert updates == sorted({*updates})
        assert "test/train/return" in metrics(folder)[-1]


def test_the_doctor_passes_what_works_and_says_what_to_change_of_what_does_not(device, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    monkeypatch.setenv("HOME", str(Path.cwd()))
    monkeypatch.setenv("WANDB_BASE_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("WANDB_ERROR_REPORTING", "false")
    monkeypatch.delenv("WANDB_API_KEY", raising=False)
    code, output = cli(f"doctor device={device.type} wandb.mode=online")
    assert code == 1
    for part in (
        "ok: files",
        f"ok: training: PlaNet trains on {device.type}",
        "MUJOCO_GL=egl",
        "Run wandb login",
    ):
        assert part in output
