import numpy as np
import pytest
import torch

from geocog.models.wcog.config import DenoiserConfig, Scaling
from geocog.models.wcog.denoiser import Addt
from geocog.models.wcog.schedule import noise_angles, sampling_angles, starting_noise
from geocog.models.wcog.vae import TrajectoryVae
from support import liven

CONFIG = DenoiserConfig(
    width=48, heads=2, encoder_blocks=1, decoder_blocks=1, aligned_block=1, latent=4
)
STEPS = 4


@torch.no_grad()
def sample(model, given, noise):
    for angles in torch.from_numpy(sampling_angles(CONFIG)):
        noise = model.step(noise, angles, given)
    return noise


def test_the_schedule_is_the_cosine_one():
    def alpha_bar(fraction):
        return np.cos((fraction + 0.008) / 1.008 * np.pi / 2) ** 2

    betas = [min(1 - alpha_bar((t + 1) / 100) / alpha_bar(t / 100), 0.999) for t in range(100)]
    np.testing.assert_allclose(
        np.cos(noise_angles(100)) ** 2, np.cumprod(np.subtract(1, betas)), atol=1e-6
    )


def test_yield_or_go_gives_both_joint_outcomes_and_not_the_collision():
    """Two cars near one crossing. Either goes while the other waits; their mean is a crash."""
    torch.manual_seed(0)
    times = torch.arange(1, STEPS + 1) / STEPS

    def scenes(count):
        goes = torch.rand(count) < 0.5
        reach_m = torch.where(torch.stack([goes, ~goes], dim=1), 20.0, 4.0) + 0.3 * torch.randn(
            count, 2
        )
        return torch.nn.functional.pad((reach_m[..., None] * times)[..., None], (0, 2)).numpy()

    scaling = Scaling.of(scenes(1000).reshape(-1, STEPS, 3))
    model, vae = Addt(CONFIG, STEPS, 3, 8), TrajectoryVae(STEPS, 32, CONFIG.latent)
    states = torch.randn(1, 3, 8)

    def given(count):
        context, masks = states.expand(count, -1, -1), torch.ones(count, 3, dtype=torch.bool)
        return model.condition(context, masks, context[:, 2:], masks[:, :2], torch.zeros(count, 3))

    def fit(network, steps, loss):
        optimiser = torch.optim.Adam(network.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, steps)
        for _ in range(steps):
            optimiser.zero_grad()
            (last := loss(torch.tensor(scaling.normalise(scenes(128))).float())).backward()
            optimiser.step()
            schedule.step()
        return last.item()

    live = torch.ones(128, 2, dtype=torch.bool)

    def rebuilding(clean):
        error, divergence = vae.losses(clean, live, torch.randn_like(vae.encode(clean, live)[0]))
        return error.mean() + 1e-3 * divergence.mean()

    def denoising(clean):
        latents, steps = vae.encode(clean, live)[0].detach(), torch.randint(100, (128,))
        error, apart = model.losses(clean, given(128), latents, torch.randn_like(clean), steps)
        return error.mean() + 0.1 * apart.mean()

    assert fit(vae, 150, rebuilding) < 0.1
    fit(model, 700, denoising)

    noise = torch.from_numpy(np.stack([starting_noise(seed, 2, STEPS) for seed in range(400)]))
    ego, other = scaling.restore(sample(model, given(400), noise).numpy())[:, :, -1, 0].T
    ego_goes, ego_yields = (ego > 16) & (other < 8), (ego < 8) & (other > 16)
    assert min(ego_goes.mean(), ego_yields.mean()) > 0.35
    assert (ego_goes | ego_yields).mean() > 0.95
    # The crossing is 12 m ahead of each.
    assert ((ego > 11) & (other > 11)).mean() < 0.02


@pytest.mark.parametrize("filler", [0.0, 1e4, np.nan])
@pytest.mark.parametrize("others", [0, 2])
def test_padding_and_absent_agents_change_nothing(filler, others):
    torch.manual_seed(0)
    model, states, status = (
        liven(Addt(CONFIG, STEPS, 3, 8)),
        torch.randn(1, 5, 8),
        torch.randn(1, 3),
    )

    def run(length, slots):
        padded = torch.nn.functional.pad(states, (0, 0, 0, length - 5), value=filler)
        agents = torch.nn.functional.pad(
            states[:, :others], (0, 0, 0, slots - others), value=filler
        )
        seen, live = torch.arange(length)[None] < 5, torch.arange(1 + slots)[None] <= others
        noise = torch.from_numpy(starting_noise(0, 1 + slots, STEPS))[None]
        return sample(model, model.condition(padded, seen, agents, live, status), noise)[
            :, : 1 + others
        ]

    torch.testing.assert_close(run(12, 7), run(5, others), atol=1e-5, rtol=1e-5)
