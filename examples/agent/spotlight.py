import torch
from torch import nn

from worldsweep.agents.sets.bottlenecks import Bottleneck, Selection
from worldsweep.agents.sets.layers import Layer, Objects


class Spotlight(Bottleneck):
    """Attends to one place: the model works on the `size` objects nearest to the one that scores highest."""

    def __init__(self, width, action, settings, layer):
        super().__init__(width, action, settings, layer)
        self.layer, self.score = Layer(width, layer, layer.depth, action), nn.Linear(width, 1)

    def select(self, objects, action, changed):
        features, places = self.layer(objects, action)
        places, scores = places[0, 0], self.score(features)[..., 0].log_softmax(1)
        # While training, the scores learn to find the objects that change, and the spotlight falls on one.
        loss = None if changed is None else -(scores * changed).sum(1)
        centre = (scores if changed is None else scores + 1000 * changed).argmax(1)
        distances = (places[centre][:, None] - places).square().sum(2)
        nearest = distances.argsort(dim=1, stable=True)[:, : self.settings.size]
        weights = torch.eye(len(places), device=places.device)[nearest]
        return Selection(Objects(weights @ features, places[nearest][:, None]), weights, loss)
