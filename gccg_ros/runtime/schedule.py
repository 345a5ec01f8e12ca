"""The arithmetic of diffusion, shared by training and sampling."""

import numpy as np

from gccg_ros.runtime.manifest import Diffusion

TRAINING_STEPS = 1000


def signal_variance(diffusion: Diffusion) -> np.ndarray:
    """The cumulative product of alpha at each timestep."""
    if diffusion.schedule == "cosine":  # It ends in pure noise, which one-step sampling needs.
        return np.cos(np.linspace(0, np.pi / 2, TRAINING_STEPS + 1)[1:]) ** 2
    return np.cumprod(1 - np.linspace(0.00085**0.5, 0.012**0.5, TRAINING_STEPS) ** 2)


def sampling_timesteps(steps: int, share: float = 1.0, spacing: float = 1.0) -> list[int]:
    """Over that share of all, from the noisiest down. A `spacing` of 1 is diffusers' 'trailing'."""
    noisiest = max(TRAINING_STEPS * share, steps)
    whole = steps**spacing
    wanted = [round(noisiest * (whole - step**spacing) / whole) - 1 for step in range(steps)]
    return [min(each, round(noisiest) - 1 - step) for step, each in enumerate(wanted)]


def clean_weights(diffusion: Diffusion) -> tuple[np.ndarray, np.ndarray]:
    """By timestep, the weights of the noisy latent and of the prediction in the clean latent."""
    variance = signal_variance(diffusion)
    signal, spread = np.sqrt(variance), np.sqrt(1 - variance)
    if diffusion.prediction == "epsilon":
        return 1 / signal, -spread / signal
    return np.zeros(TRAINING_STEPS), np.ones(TRAINING_STEPS)


def step_weights(diffusion: Diffusion, share: float = 1.0) -> np.ndarray:
    """For each step, the weights of latent, prediction and fresh noise in the next latent.

    Song et al. 2021, Eqs. 12 and 16: DDIM where eta is 0, and DDPM where it is 1.
    """
    timesteps = sampling_timesteps(diffusion.steps, share, diffusion.spacing)
    variance = signal_variance(diffusion)[timesteps]
    following = np.append(variance[1:], 1.0)
    fresh = diffusion.eta * np.sqrt((1 - following) / (1 - variance) * (1 - variance / following))
    kept = np.sqrt(np.maximum(1 - following - fresh**2, 0) / (1 - variance))
    of_clean = np.sqrt(following) - kept * np.sqrt(variance)
    of_latent, of_prediction = (weights[timesteps] for weights in clean_weights(diffusion))
    return np.stack([kept + of_clean * of_latent, of_clean * of_prediction, fresh], axis=1)
