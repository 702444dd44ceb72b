import io

import numpy as np
import pytest
import scipy.linalg
import torch

from worldsweep.agents.common.adam import Adam, Soap
from worldsweep.agents.common.optimiser import Optimiser


def descend(optimiser, loss, rate):
    optimiser.prepare(rate)
    optimiser.step(torch.autograd.grad(loss, optimiser.parameters)[0].flatten())


@pytest.mark.parametrize(("kind", "shape"), [(Soap, [5]), (Adam, [5]), (Adam, [2, 3, 4, 5])])
def test_they_are_torchs_adamw_where_nothing_is_rotated(kind, shape):
    layout = torch.channels_last if len(shape) == 4 else torch.contiguous_format
    ours, theirs = torch.ones(shape).contiguous(memory_format=layout).requires_grad_(), torch.ones(shape)
    optimiser = kind([ours], (0.9, 0.99), 1e-3, 0.1)
    reference = torch.optim.AdamW([theirs], 0.1, (0.9, 0.99), 1e-3, 0.1)
    for _ in range(30):
        theirs.grad = torch.randn(shape)
        reference.step()
        descend(optimiser, (ours * theirs.grad).sum(), 0.1)
    torch.testing.assert_close(ours, theirs)


def test_soap_solves_a_rotated_ill_conditioned_problem_that_adam_cannot():
    rotation = scipy.linalg.qr(np.random.default_rng(0).normal(size=(12, 12)))[0]
    inputs, wanted = torch.tensor(rotation * np.logspace(0, -1.5, 12)).float(), torch.randn(6, 12)

    def distance(kind):
        weights = torch.zeros(6, 12, requires_grad=True)
        optimiser = kind([weights], (0.9, 0.99), 1e-12, 0)
        for step in range(600):
            descend(optimiser, ((weights - wanted) @ inputs).square().sum(), 0.05 * (1 - step / 600))
        return (weights - wanted).norm()

    assert distance(Soap) < 0.5 * distance(Adam)


@pytest.mark.parametrize("kind", [Adam, Soap])
@pytest.mark.parametrize("stop", [0, 20, 21])
def test_saving_and_loading_changes_nothing(kind, stop):
    ends = []
    for stopped in (False, True):
        weights = torch.ones(4, 3, requires_grad=True)
        optimiser = kind([weights], (0.9, 0.99), 1e-8, 0.1)
        for step in range(25):
            if stopped and step == stop:
                torch.save(optimiser.state_dict(), buffer := io.BytesIO())
                optimiser = kind([weights], (0.9, 0.99), 1e-8, 0.1)
                optimiser.load_state_dict(torch.load(io.BytesIO(buffer.getvalue())))
            descend(optimiser, (weights * torch.arange(12).view(4, 3) + step).sin().sum(), 0.1 / (1 + step))
        ends.append(weights)
    assert torch.equal(*ends)


@pytest.mark.parametrize(
    ("clip", "reference"),
    [("clip_norm", torch.nn.utils.clip_grad_norm_), ("clip_value", torch.nn.utils.clip_grad_value_)],
)
def test_clipping_and_schedules_are_torchs(clip, reference):
    ours, theirs = (torch.ones(4, requires_grad=True) for _ in range(2))
    optimiser = Optimiser([ours], "adam", 0.1, lambda progress: 1 - progress, epsilon=1.0, **{clip: 0.7})
    adam = torch.optim.Adam([theirs], 0.1, eps=1.0)
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda number: 1 - number / 20)
    for number, slopes in enumerate(torch.randn(20, 4)):
        optimiser.prepare(number / 20)
        optimiser.minimise(lambda slopes: {"loss": ours @ slopes}, slopes)
        theirs.grad = slopes.clone()
        reference([theirs], 0.7)
        adam.step()
        schedule.step()
    torch.testing.assert_close(ours, theirs)
