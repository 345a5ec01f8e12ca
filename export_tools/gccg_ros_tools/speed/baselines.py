"""Other ways to run a generator, with the same weights, size, steps and noise."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gccg_ros.generation.finish import Sample
from gccg_ros.runtime.manifest import Diffusion, Manifest, Precision
from gccg_ros.runtime.sampler import Sampler
from gccg_ros.runtime.schedule import sampling_timesteps, signal_variance, step_weights

TITLES = {
    "diffusers": "generation by stock diffusers",
    "compiled": "the same under torch.compile",
    "torch": "generation by our torch back end",
    "onnxruntime": "generation by plain ONNX Runtime",
}


@dataclass(frozen=True)
class Setup:
    """How our generator runs. It holds none of its memory."""

    folder: Path
    manifest: Manifest
    diffusion: Diffusion
    device: str
    precision: Precision
    seed: int

    def noise(self) -> np.ndarray:
        shape = (1, *self.diffusion.latent_shape)
        return np.random.default_rng(self.seed).standard_normal(shape, np.float32)


def open_baseline(name: str, setup: Setup) -> Sample:
    """On our device; in float16 if we are, and else in float32."""
    if name == "onnxruntime":
        return _plain_onnx_runtime(setup)
    if name == "torch":
        from gccg_ros.models.torch_backend import open_model

        backend = open_model(setup.folder, setup.manifest, setup.device, setup.precision)
        return Sampler(backend, setup.diffusion, setup.seed).sample
    return _stock_diffusers(setup, compiled=name == "compiled")


def _plain_onnx_runtime(setup: Setup) -> Sample:
    """Default sessions, called with arrays: every graph runs at every step, through the host."""
    import onnxruntime

    noise, diffusion = setup.noise(), setup.diffusion
    provider = "CUDAExecutionProvider" if setup.device == "cuda" else "CPUExecutionProvider"
    sessions = {
        graph: onnxruntime.InferenceSession(
            setup.folder / setup.manifest.graph_file(graph, setup.precision), providers=[provider]
        )
        for graph in setup.manifest.GRAPHS
    }
    if sessions["step"].get_providers()[0] != provider:
        raise RuntimeError(f"ONNX Runtime has no {provider}")

    def run(graph: str, **inputs: np.ndarray) -> np.ndarray:
        return sessions[graph].run(None, inputs)[0]

    def generate(layers: np.ndarray) -> np.ndarray:
        hints, latent = {"hint": run("condition", layers=layers[None])}, noise
        if "empty_hint" in [port.name for port in sessions["step"].get_inputs()]:
            hints["empty_hint"] = run("condition", layers=layers[None] * 0)
        for timestep, weights in zip(
            sampling_timesteps(diffusion.steps), step_weights(diffusion), strict=True
        ):
            now = {"latent": latent, "time": run("time", timestep=np.array([timestep], np.float32))}
            weights = np.array([*weights, diffusion.guidance], np.float32)
            latent = run("step", **now, **hints, weights=weights, skips=run("encoder", **now))
        return _as_bytes(run("decoder", latent=latent))

    return generate


def _stock_diffusers(setup: Setup, compiled: bool) -> Sample:
    """Diffusers' ControlNet pipeline. DRF runs once a frame before it, and the decoder after it."""
    import torch
    from diffusers import DDIMScheduler, StableDiffusionControlNetPipeline

    from gccg_ros.models.folder import load_network

    class Pipeline(StableDiffusionControlNetPipeline):
        def prepare_image(self, image: Any, **_: Any) -> Any:
            """DRF's features are no picture, and the unguided branch has its own."""
            return hints

    device, diffusion = setup.device, setup.diffusion
    dtype = torch.float16 if setup.precision == "fp16" else torch.float32
    network = load_network(setup.folder, setup.manifest).to(device, dtype)
    variance = signal_variance(diffusion)
    scheduler = DDIMScheduler(
        trained_betas=1 - variance / np.append(1, variance[:-1]),
        prediction_type=diffusion.prediction,
        clip_sample=False,
        timestep_spacing="trailing",
    )
    unused = dict.fromkeys(["text_encoder", "tokenizer", "safety_checker", "feature_extractor"])
    parts = {"vae": network.vae, "unet": network.unet, "controlnet": network.controlnet}
    pipeline = Pipeline(**parts, **unused, scheduler=scheduler, requires_safety_checker=False)
    pipeline.set_progress_bar_config(disable=True)
    fuse, decode = network.control, network.picture
    if compiled:
        network.to(memory_format=torch.channels_last)
        mode = "reduce-overhead" if device == "cuda" else None
        for part in ("unet", "controlnet"):
            setattr(pipeline, part, torch.compile(parts[part], mode=mode, fullgraph=True))
        fuse, decode = torch.compile(fuse), torch.compile(decode)
    prompt = torch.zeros(1, 1, 1).to(device, dtype) if network.prompt is None else network.prompt
    latent, hints = torch.tensor(setup.noise()).to(device, dtype), torch.empty(0)

    @torch.no_grad()
    def generate(layers: np.ndarray) -> np.ndarray:
        nonlocal hints
        pixels = torch.tensor(layers[None]).to(device, dtype).permute(0, 3, 1, 2)
        hints = fuse(torch.cat([pixels * 0, pixels]) if diffusion.guidance > 1 else pixels)
        clean = pipeline(
            image=hints[:1],
            latents=latent,
            prompt_embeds=prompt,
            negative_prompt_embeds=prompt,
            num_inference_steps=diffusion.steps,
            guidance_scale=diffusion.guidance,
            output_type="latent",
        ).images
        return _as_bytes(decode(clean).cpu().numpy())

    return generate


def _as_bytes(batch: np.ndarray) -> np.ndarray:
    return np.clip(batch[0], 0, 255).astype(np.uint8)
