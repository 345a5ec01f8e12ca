"""DDIM or DDPM with classifier-free guidance, on any back end and without leaving its device.

A model's graphs are:

    condition  the conditions -> hint
    time       timestep, and the prompt if there is one -> time
    encoder    latent, time -> skips; only where the UNet's encoder does not see the conditions
    step       latent, time, weights, hint, and any of empty_hint, skips, noise -> the next latent
    decoder    latent -> image
    latent     image -> latent; only where images can be edited

Whatever does not depend on the conditions runs once, here: `time` for every step, the hint of no
conditions, and the first step's `encoder`. The rest is recorded as one sequence.
"""

from collections.abc import Mapping

import numpy as np

from gccg_ros.errors import FrameError
from gccg_ros.runtime.backend import Backend, Buffer, Call
from gccg_ros.runtime.manifest import Diffusion
from gccg_ros.runtime.schedule import sampling_timesteps, step_weights


class Sampler:
    def __init__(
        self,
        backend: Backend,
        diffusion: Diffusion,
        seed: int,
        prompt: np.ndarray | None = None,
        share: float = 1.0,
    ) -> None:
        """`prompt` is the text encoder's output, for a model whose `time` takes one. The steps
        span that `share` of the timesteps."""
        self._backend, takes = backend, backend.inputs["step"]
        self._conditions = {n: backend.buffer(k) for n, k in backend.inputs["condition"].items()}
        self._hint, self._image = backend.output("condition"), backend.output("decoder")
        self._noises = [latent := backend.buffer(takes["latent"])]
        self._latent_shape = takes["latent"].shape
        self._once_a_seed: list[Call] = []
        calls = [Call("condition", self._conditions, self._hint)]

        shared = {"hint": self._hint}
        if "empty_hint" in takes:
            shared["empty_hint"] = self._now("condition", self._conditions)
        text = {} if prompt is None else {"prompt": self._filled("time", "prompt", prompt)}
        latents = [backend.output("step") for _ in range(2)]
        skips = [backend.output("encoder") for _ in range(2 * ("skips" in takes))]
        self._timesteps = sampling_timesteps(diffusion.steps, share, diffusion.spacing)
        self._weights = step_weights(diffusion, share)
        steps = zip(self._timesteps, self._weights, strict=True)
        for step, (timestep, weights) in enumerate(steps):
            time = self._now(
                "time", {"timestep": self._filled("time", "timestep", timestep)} | text
            )
            inputs = {"latent": latent, "time": time}
            if skips:
                encode = Call("encoder", dict(inputs), skips[min(step, 1)])
                (calls if step else self._once_a_seed).append(encode)
                inputs["skips"] = encode.output
            if "noise" in takes:
                inputs["noise"] = backend.buffer(takes["noise"])
                self._noises.append(inputs["noise"])
            inputs["weights"] = self._filled("step", "weights", [*weights, diffusion.guidance])
            latent = latents[step % 2]
            calls.append(Call("step", inputs | shared, latent))
        self._calls, self._last_latent = calls, latent
        self.reseed(seed)
        self._run = backend.record([*calls, Call("decoder", {"latent": latent}, self._image)])

    def reseed(self, seed: int) -> None:
        """Draw the noise that every later image starts from."""
        rng = np.random.default_rng(seed)
        for noise in self._noises:
            noise.write(rng.standard_normal(self._latent_shape, np.float32))
        for call in self._once_a_seed:
            self._backend.run(call)

    def sample(self, **conditions: np.ndarray) -> np.ndarray:
        """A uint8 RGB image. `conditions` hold the inputs of the graph `condition`."""
        self._write(conditions)
        self._run()
        return self._bytes(self._image.read()[0])

    def _write(self, conditions: Mapping[str, np.ndarray]) -> None:
        for name, buffer in self._conditions.items():
            buffer.write(conditions[name][None])

    def _bytes(self, image: np.ndarray) -> np.ndarray:
        if not np.isfinite(image).all():
            raise self._failure()
        return np.clip(image, 0, 255).astype(np.uint8, order="C")

    def _filled(self, graph: str, name: str, values: object) -> Buffer:
        kind = self._backend.inputs[graph][name]
        buffer = self._backend.buffer(kind)
        buffer.write(np.asarray(values, kind.dtype).reshape(kind.shape))
        return buffer

    def _now(self, graph: str, inputs: dict[str, Buffer]) -> Buffer:
        output = self._backend.output(graph)
        self._backend.run(Call(graph, inputs, output))
        return output

    def _failure(self) -> FrameError:
        stages = {"condition encoder": self._hint, "denoiser": self._last_latent}
        stage = next((n for n, b in stages.items() if not np.isfinite(b.read()).all()), "decoder")
        remedy = "Set precision to fp32."
        if self._backend.precision == "fp32":
            remedy = "It already runs in fp32, so train or export the model again."
        return FrameError(f"The {stage} gave NaN or infinity, so there is no image. {remedy}")
