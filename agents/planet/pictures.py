"""What the world model imagines, beside what happened."""

import torch
from PIL import Image, ImageDraw, ImageFont

from worldsweep.agents.base import Episode
from worldsweep.agents.planet.model import WorldModel

SEEN, IMAGINED = 4, 12
CELL, GAP, LEFT, TOP = 96, 4, 64, 24


@torch.no_grad()
def real_and_imagined(model: WorldModel, episode: Episode) -> Image.Image:
    """The model sees the first frames of `episode`. From then on it is told only the actions."""
    real = episode.observations[: SEEN + IMAGINED]
    actions = torch.cat([torch.zeros_like(episode.actions[:1]), episode.actions])[: len(real), None]
    seen = model.observe(
        model.blank_state(1), actions[:SEEN], model.augmentation.for_acting(real[:SEEN, None])
    )
    drawn = model.draw(torch.cat([*seen, *model.rssm.rollout(seen[-1], actions[SEEN:], None)]))

    pitch = CELL + GAP
    sheet = Image.new("RGB", (LEFT + len(real) * pitch, TOP + 2 * pitch), "gainsboro")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for row, (name, frames) in enumerate([("real", real), ("model", drawn)]):
        pen.text((LEFT // 2, TOP + row * pitch + CELL // 2), name, "black", font, anchor="mm")
        for column, frame in enumerate(frames.permute(0, 2, 3, 1).cpu().numpy()):
            cell = Image.fromarray(frame).resize((CELL, CELL), Image.Resampling.NEAREST)
            sheet.paste(cell, (LEFT + column * pitch, TOP + row * pitch))
    for column in range(len(real)):
        label = "seen" if column < SEEN else f"imagined +{column - SEEN + 1}"
        pen.text((LEFT + column * pitch + CELL // 2, TOP // 2), label, "black", font, anchor="mm")
    return sheet
