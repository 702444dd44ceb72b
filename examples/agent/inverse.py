import torch

from worldsweep.agents.common.hooks import Loss
from worldsweep.agents.common.mlp import Mlp


class InverseDynamics(Loss):
    """Predicts each action from the state before it and the embedding of the frame after it."""

    def __init__(self, sizes, weight: float, warm_up: float):
        super().__init__()
        self.weight, self.warm_up = weight, warm_up
        self.head = Mlp(sizes.state + sizes.embedding, 64, sizes.action)

    def forward(self, batch, embeddings, states, progress):
        predicted = self.head(torch.cat([states[:-1], embeddings[1:]], -1))
        error = ((predicted - batch.actions[1:]).square().sum(-1) * ~batch.is_first[1:]).mean()
        return {"loss": self.weight * (progress / self.warm_up).clamp(max=1) * error, "error": error}
