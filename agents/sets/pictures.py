"""What a model attends to, and what a search explored, drawn over the grid."""

import torch
from PIL import Image, ImageDraw
from torch import Tensor

from worldsweep.agents.base import Episode
from worldsweep.agents.sets.simulator import LearnedSimulator
from worldsweep.planners.base import Notes
from worldsweep.planners.graph import END, GraphSearch

STEPS = 6  # of an episode, in the picture of attention
SLOTS = 16
GAP, CAPTION = 8, 16  # pixels
HIGHLIGHT, EDGE = (0, 220, 255), (190, 190, 190)


def attention(simulator: LearnedSimulator, codes: Tensor, episode: Episode) -> dict[str, Image.Image]:
    """A row for each of some steps: the world, and then how much of each slot comes from each cell."""
    if not simulator.model or simulator.model.whole:
        return {}
    steps = torch.linspace(0, len(episode.actions) - 1, STEPS).long().unique().tolist()
    features = simulator.model_encoder(simulator.encoder.cells.perceived(codes[steps]))
    weights = simulator.model(features, episode.actions[steps][:, None]).selection.weights
    if weights is None:
        return {}
    weights = weights[:, :SLOTS]
    width, height = size = episode.pictures[0].size
    sheet = Image.new(
        "RGB", ((1 + weights.shape[1]) * (width + GAP), len(steps) * (height + CAPTION + GAP)), "white"
    )
    for row, step in enumerate(steps):
        world = episode.pictures[step]
        panels = {f"step {step}, action {int(episode.actions[step])}": world}
        for number, slot in enumerate(weights[row], 1):
            strength = (
                (200 * slot.view(features.shape[1:3]).T.clamp(0, 1).sqrt()).byte().contiguous().cpu().numpy()
            )
            mask = Image.fromarray(strength).resize(size, Image.Resampling.NEAREST)
            dimmed = world.point(lambda level: level // 2)
            panels[f"slot {number}"] = Image.composite(Image.new("RGB", size, HIGHLIGHT), dimmed, mask)
        for column, (caption, panel) in enumerate(panels.items()):
            left, top = column * (width + GAP) + GAP // 2, row * (height + CAPTION + GAP) + 2
            ImageDraw.Draw(sheet).text((left, top), caption, "black", font_size=12)
            sheet.paste(panel, (left, top + CAPTION))
    return {"attention": sheet}


def searched(
    simulator: LearnedSimulator, planner: GraphSearch, codes: Tensor, world: Image.Image
) -> Image.Image:
    """The first search of an episode. A state is drawn at the cell that changed to the rarest kind."""
    notes: Notes = {"keep": True}
    planner.choose(simulator, simulator.start(codes), [notes])
    graph, (width, height) = notes["memory"].graph, codes.shape[1:]
    states = simulator.encoder.cells.quiet[simulator.codes(torch.stack(graph.states))].flatten(1)
    # What moves about is whatever kind of cell stays least in one place across the graph.
    stays = (states[:, None] == states[torch.linspace(0, len(states) - 1, 32).long()]).sum(1)
    spots = stays.argmin(1).tolist()
    world = world.resize((2 * world.width, 2 * world.height), Image.Resampling.LANCZOS)
    tile, pen = world.width / width, ImageDraw.Draw(world)
    points = [((spot // height + 0.5) * tile, (spot % height + 0.5) * tile) for spot in spots]
    for edge, child in enumerate(graph.children):
        if child != END:
            pen.line([points[edge // simulator.actions], points[child]], EDGE, 2)
    for point in points:
        pen.circle(point, 4, EDGE)
    path = [points[node] for node in graph.path]
    last = graph.path[-1]
    action = torch.tensor(
        [[graph.memory.plan.get(graph.keys[last], graph.memory.last[1])]], device=codes.device
    )
    ending = simulator.codes(simulator.step(graph.states[last][None], action)[0]).flatten()
    spot = int((simulator.encoder.cells.quiet[ending] == states).sum(0).argmin())
    path.append(((spot // height + 0.5) * tile, (spot % height + 0.5) * tile))
    pen.line(path, HIGHLIGHT, 6, "curve")
    pen.circle(path[-1], 9, HIGHLIGHT)
    return world
