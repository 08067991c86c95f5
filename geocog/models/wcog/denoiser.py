"""ADDT: a diffusion transformer over joint trajectories, with one token an agent, ego first."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from geocog.models.layers import masked_mean, mlp
from geocog.models.wcog.attention import Attention
from geocog.models.wcog.config import DenoiserConfig
from geocog.models.wcog.schedule import noise_angles


class Condition(NamedTuple):
    """All that is the same at every step of denoising.

    `agents` `[batch, agents, width]` is the part of each token that is not its trajectory, and
    `status` `[batch, 1, width]` the ego state. Each block has two of `memories`: keys and values
    of the language model's states. `live` masks the agents, and `seen` those states.
    """

    agents: Tensor
    status: Tensor
    live: Tensor
    seen: Tensor
    memories: Sequence[Tensor]


def _norm(tokens: Tensor) -> Tensor:
    wide = tokens.float()
    return (wide * torch.rsqrt(wide.pow(2).mean(dim=-1, keepdim=True) + 1e-6)).to(tokens)


def _zero(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    for parameter in layer.parameters():
        nn.init.zeros_(parameter)
    return layer


class _Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        inner = 64 * round(width * 8 / 3 / 64)
        self.modulation = _zero(width, 7 * width)
        self.attention, self.cross = Attention(width, heads), Attention(width, heads)
        self.up, self.down = nn.Linear(width, 2 * inner), nn.Linear(inner, width)

    def forward(
        self, tokens: Tensor, control: Tensor, memory: Sequence[Tensor], given: Condition
    ) -> Tensor:
        shift1, scale1, gate1, gate2, shift3, scale3, gate3 = self.modulation(control).chunk(7, 2)
        mixed = self.attention.among(_norm(tokens) * (1 + scale1) + shift1, given.live)
        tokens = tokens + gate1 * mixed
        tokens = tokens + gate2 * self.cross(_norm(tokens), *memory, given.seen)
        gate, value = self.up(_norm(tokens) * (1 + scale3) + shift3).chunk(2, dim=2)
        return tokens + gate3 * self.down(functional.silu(gate) * value)


class Addt(nn.Module):
    """Trajectories are normalised, `[batch, agents, steps, 3]`."""

    frequencies: Tensor

    def __init__(self, config: DenoiserConfig, steps: int, status: int, language: int) -> None:
        super().__init__()
        self._config, width = config, config.width
        self.context = nn.Sequential(nn.RMSNorm(language, 1e-6), nn.Linear(language, width))
        # The paper joins three embeddings and mixes them linearly, which is this sum of three.
        self.trajectory = mlp(3 * steps, width, width)
        self.history, self.pooled = mlp(status, width, width), nn.Linear(width, width)
        self.ego, self.other = nn.Parameter(torch.randn(1, 1, width)), nn.Linear(width, width)
        self.status, self.time = mlp(status, width, width), mlp(64, width, width)
        blocks = config.encoder_blocks + config.decoder_blocks
        self.blocks = nn.ModuleList(_Block(width, config.heads) for _ in range(blocks))
        self.modulation, self.output = _zero(width, 2 * width), _zero(width, 3 * steps)
        self.align = mlp(width, width, config.latent)
        self.register_buffer("frequencies", torch.logspace(0, 2, 32), persistent=False)

    def condition(
        self, states: Tensor, seen: Tensor, others: Tensor, live: Tensor, status: Tensor
    ) -> Condition:
        """From the language model's `states`, and those at the `others`' agent tokens."""
        context = self.context(torch.where(seen[..., None], states, 0).to(self.ego))
        own = self.other(self.context(torch.where(live[:, 1:, None], others, 0).to(self.ego)))
        status = status[:, None].to(self.ego)
        shared = self.history(status) + self.pooled(masked_mean(context, seen))
        agents = torch.cat([self.ego.expand(own.shape[0], -1, -1), own], dim=1) + shared
        blocks = cast(Sequence[_Block], self.blocks)
        memories = [part for block in blocks for part in block.cross.remember(context)]
        return Condition(agents, self.status(status), live, seen, memories)

    def forward(self, noisy: Tensor, angle: Tensor, given: Condition) -> tuple[Tensor, Tensor]:
        """The noise in `noisy` at the schedule's `angle` `[batch]`, and the state to align."""
        config, phases = self._config, angle[:, None, None] * self.frequencies
        time = self.time(torch.cat([phases.sin(), phases.cos()], dim=2).to(self.ego))
        noisy = torch.where(given.live[..., None, None], noisy, 0)
        tokens = start = given.agents.to(time) + self.trajectory(noisy.flatten(2).to(time))
        control = functional.silu(time + given.status.to(time))
        for index, block in enumerate(self.blocks, 1):
            tokens = block(tokens, control, given.memories[2 * index - 2 : 2 * index], given)
            if index == config.aligned_block:
                aligned = tokens
            if index == config.encoder_blocks and config.decoupled:
                tokens, control = start, functional.silu(time + _norm(tokens))
        shift, scale = self.modulation(control).chunk(2, dim=2)
        residual = self.output(_norm(tokens) * (1 + scale) + shift).float().view(noisy.shape)
        # Much noise is nearly the input itself. Learning only the rest keeps errors from growing
        # when the first step divides by a small signal.
        angle = angle[:, None, None, None]
        return angle.sin() * noisy + angle.cos() * residual, aligned

    def step(self, noisy: Tensor, angles: Tensor, given: Condition) -> Tensor:
        """One DDIM step, between the two `angles`."""
        before, after = angles[:1], angles[1:]
        noise, _ = self(noisy, before, given)
        return after.cos() * (noisy - before.sin() * noise) / before.cos() + after.sin() * noise

    def losses(
        self, clean: Tensor, given: Condition, latents: Tensor, noise: Tensor, steps: Tensor
    ) -> tuple[Tensor, Tensor]:
        """For each agent, at the schedule's `steps` `[batch]`: DDPM's squared error `[steps]`, and
        how far the encoder is from the trajectory VAE's `latents` of `clean`.
        """
        angles = torch.from_numpy(noise_angles(self._config.train_steps)).to(clean.device)
        angle = angles[steps][:, None, None, None]
        found, aligned = self(angle.cos() * clean + angle.sin() * noise, angle.flatten(), given)
        agreement = functional.cosine_similarity(self.align(aligned).float(), latents, dim=2)
        return (found - noise).pow(2).mean(dim=3), 1 - agreement
