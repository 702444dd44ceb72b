import numpy as np
import pytest
import torch
from helpers import parts

from worldsweep.store.errors import UserError


def augmentation(name, resolution=32):
    return parts(f"augment={name} env.resolution={resolution}").agent.context.augmentation


def batch(size, resolution=32):
    frames = torch.randint(1, 256, (3, size, 3, resolution, resolution), dtype=torch.uint8)  # none is black
    return frames, torch.rand(3, size, 1) + 0.1


@pytest.mark.parametrize("name", ["mirror", "mirror_translate"])
def test_half_the_sequences_are_mirrored_whole_with_their_actions(name):
    frames, actions = batch(400)
    originals = frames.clone(), actions.clone()
    _, targets, new_actions = augmentation(name)(frames, actions)
    flipped = new_actions[0, :, 0] < 0
    assert 160 < flipped.sum() < 240
    assert torch.equal(targets[:, flipped], frames[:, flipped].flip(-1))
    assert torch.equal(new_actions[:, flipped], -actions[:, flipped])
    assert torch.equal(targets[:, ~flipped], frames[:, ~flipped])
    assert torch.equal(new_actions[:, ~flipped], actions[:, ~flipped])
    torch.testing.assert_close((frames, actions), originals)


@pytest.mark.parametrize("name", ["translate", "mirror_translate"])
@pytest.mark.parametrize(("size", "canvas"), [(32, 38), (64, 78)])
def test_each_sequence_has_one_place_on_a_black_canvas(name, size, canvas):
    translate = augmentation(name, size)
    frames, actions = batch(150, size)
    inputs, targets, _ = translate(frames, actions)
    assert inputs.shape[2:] == translate.input_shape == (3, canvas, canvas)
    places = [inputs[0, row, 0].nonzero()[0].tolist() for row in range(150)]
    for row, (top, left) in enumerate(places):
        expected = torch.zeros_like(inputs[:, row])
        expected[..., top : top + size, left : left + size] = targets[:, row]
        assert torch.equal(inputs[:, row], expected)
    assert {top for top, _ in places} == {left for _, left in places} == set(range(canvas - size + 1))
    assert name != "translate" or torch.equal(targets, frames)

    margin = (canvas - size) // 2
    acting = translate.for_acting(frames)
    assert torch.equal(acting[..., margin:-margin, margin:-margin], frames)
    assert acting.count_nonzero() == frames.numel()


@pytest.mark.parametrize(
    ("name", "cause"), [("mirror", "no mirror symmetry"), ("translate", "cannot be translated")]
)
def test_a_symmetry_that_the_environment_lacks_is_refused(name, cause):
    with pytest.raises(UserError, match=f"augment={name} cannot work with env=counting.*{cause}"):
        parts(f"env=counting augment={name}")


def test_shift_crops_each_sequence_once_from_frames_padded_with_their_edges():
    shift, (frames, actions) = augmentation("shift", 16), batch(700, 16)
    inputs, targets, told = shift(frames, actions)
    padded = torch.from_numpy(np.pad(frames, [(0, 0)] * 3 + [(4, 4)] * 2, "edge"))
    crops = [padded[..., top : top + 16, left : left + 16] for top in range(9) for left in range(9)]
    matches = torch.stack([(crop == inputs).transpose(0, 1).flatten(1).all(1) for crop in crops])
    assert matches.sum(0).eq(1).all()
    assert matches.any(1).all()
    assert (targets is frames, told is actions, shift.for_acting(frames) is frames) == (True, True, True)
    torch.testing.assert_close(
        [view.observation(frames) for view in shift.views()], [frames, crops[20], crops[60]]
    )
