"""The multi-agent trajectory VAE, whose latents ADDT's condition encoder is aligned with."""

import torch
from torch import Tensor, nn

from geocog.models.layers import masked_mean, mlp


class TrajectoryVae(nn.Module):
    """Trajectories are normalised, `[batch, agents, steps, 3]`; `live` is `[batch, agents]`."""

    def __init__(self, steps: int, width: int, latent: int) -> None:
        super().__init__()
        self._steps = steps
        self.alone = mlp(3 * steps, width, width)
        self.together = mlp(2 * width, width, 2 * latent)
        self.gru = nn.GRU(latent, width, batch_first=True)
        self.pose = nn.Linear(width, 3)

    def encode(self, trajectories: Tensor, live: Tensor) -> tuple[Tensor, Tensor]:
        """Each agent's mean and log variance, which depend on the others' trajectories too."""
        own = self.alone(torch.where(live[..., None], trajectories.flatten(2), 0))
        scene = masked_mean(own, live).expand_as(own)
        mean, log_variance = self.together(torch.cat([own, scene], dim=2)).chunk(2, dim=2)
        return mean, log_variance

    def decode(self, latents: Tensor) -> Tensor:
        states, _ = self.gru(latents.flatten(0, 1)[:, None].expand(-1, self._steps, -1))
        return self.pose(states).unflatten(0, latents.shape[:2])

    def losses(self, trajectories: Tensor, live: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """For each agent: the error `[steps]` of rebuilding it, and its latent's divergence."""
        mean, log_variance = (part.float() for part in self.encode(trajectories, live))
        rebuilt = self.decode(mean + (log_variance / 2).exp() * noise)
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum(dim=2) / 2
        return (rebuilt - trajectories).abs().mean(dim=3), divergence
