"""What the world model imagines, beside what happened."""

from PIL import Image, ImageDraw, ImageFont
from torch import Tensor

SEEN, IMAGINED = 4, 12
CELL, GAP, LEFT, TOP = 96, 4, 64, 24


def real_and_imagined(real: Tensor, decoded: Tensor) -> Image.Image:
    """The model saw the first `SEEN` frames. From then on it was told only the actions."""
    pitch = CELL + GAP
    sheet = Image.new("RGB", (LEFT + len(real) * pitch, TOP + 2 * pitch), "gainsboro")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(15)
    for row, (name, frames) in enumerate([("real", real), ("model", decoded)]):
        pen.text((LEFT // 2, TOP + row * pitch + CELL // 2), name, "black", font, anchor="mm")
        for column, frame in enumerate(frames.permute(0, 2, 3, 1).cpu().numpy()):
            cell = Image.fromarray(frame).resize((CELL, CELL), Image.Resampling.NEAREST)
            sheet.paste(cell, (LEFT + column * pitch, TOP + row * pitch))
    for column in range(len(real)):
        label = "seen" if column < SEEN else f"imagined +{column - SEEN + 1}"
        pen.text((LEFT + column * pitch + CELL // 2, TOP // 2), label, "black", font, anchor="mm")
    return sheet
