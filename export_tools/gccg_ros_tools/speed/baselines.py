"""Other ways to run a generator, with the same weights, size, steps and noise."""

from pathlib import Path
from typing import Any

import numpy as np

from gccg_ros.generation.finish import Sample
from gccg_ros.generation.generator import Generator
from gccg_ros.runtime.sampler import Sampler
from gccg_ros.runtime.schedule import sampling_timesteps, signal_variance, step_weights

TITLES = {
    "diffusers": "generation by stock diffusers",
    "compiled": "the same under torch.compile",
    "torch": "generation by our torch back end",
    "onnxruntime": "generation by plain ONNX Runtime",
}


def open_baseline(name: str, generator: Generator, folder: Path, seed: int) -> Sample:
    """On the generator's device; in float16 if that is, and else in float32."""
    shape = (1, *generator.diffusion.latent_shape)
    noise = np.random.default_rng(seed).standard_normal(shape, np.float32)
    if name == "onnxruntime":
        return _plain_onnx_runtime(generator, folder, noise)
    if name == "torch":
        from gccg_ros.models.torch_backend import open_model

        backend = generator.backend
        own = open_model(folder, generator.manifest, backend.device, backend.precision)
        return Sampler(own, generator.diffusion, seed).sample
    return _stock_diffusers(generator, folder, noise, compiled=name == "compiled")


def _plain_onnx_runtime(generator: Generator, folder: Path, noise: np.ndarray) -> Sample:
    """Default sessions, called with arrays: every graph runs at every step, through the host."""
    import onnxruntime

    backend, diffusion = generator.backend, generator.diffusion
    provider = "CUDAExecutionProvider" if backend.device == "cuda" else "CPUExecutionProvider"
    sessions = {
        graph: onnxruntime.InferenceSession(
            folder / generator.manifest.graph_file(graph, backend.precision), providers=[provider]
        )
        for graph in generator.manifest.GRAPHS
    }
    if sessions["step"].get_providers()[0] != provider:
        raise RuntimeError(f"ONNX Runtime has no {provider}")

    def run(graph: str, **inputs: np.ndarray) -> np.ndarray:
        return sessions[graph].run(None, inputs)[0]

    def generate(layers: np.ndarray) -> np.ndarray:
        hints, latent = {"hint": run("condition", layers=layers[None])}, noise
        if "empty_hint" in backend.inputs["step"]:
            hints["empty_hint"] = run("condition", layers=layers[None] * 0)
        for timestep, weights in zip(
            sampling_timesteps(diffusion.steps), step_weights(diffusion), strict=True
        ):
            now = {"latent": latent, "time": run("time", timestep=np.array([timestep], np.float32))}
            weights = np.array([*weights, diffusion.guidance], np.float32)
            latent = run("step", **now, **hints, weights=weights, skips=run("encoder", **now))
        return _as_bytes(run("decoder", latent=latent))

    return generate


def _stock_diffusers(
    generator: Generator, folder: Path, noise: np.ndarray, compiled: bool
) -> Sample:
    """Diffusers' ControlNet pipeline. DRF runs once a frame before it, and the decoder after it."""
    import torch
    from diffusers import DDIMScheduler, StableDiffusionControlNetPipeline

    from gccg_ros.models.folder import load_network

    class Pipeline(StableDiffusionControlNetPipeline):
        def prepare_image(self, image: Any, **_: Any) -> Any:
            """DRF's features are no picture, and the unguided branch has its own."""
            return hints

    device, diffusion = generator.backend.device, generator.diffusion
    dtype = torch.float16 if generator.backend.precision == "fp16" else torch.float32
    network = load_network(folder, generator.manifest).to(device, dtype)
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
    latent, hints = torch.tensor(noise).to(device, dtype), torch.empty(0)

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
