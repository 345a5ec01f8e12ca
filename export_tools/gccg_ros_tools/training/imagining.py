"""Both stages of CRS-Diff, on the shared loop and loss."""

import functools
from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from gccg_ros.errors import GccgError
from gccg_ros.imagine.conditions import METADATA_FIELDS
from gccg_ros.imagine.manifest import ImagineManifest, read_imagine_manifest
from gccg_ros.imagine.words import words_of
from gccg_ros.models.build import build_compact_text_unet, load_stable_diffusion
from gccg_ros.models.caption import new_caption_adapter
from gccg_ros.models.folder import load_network
from gccg_ros.models.imagine.network import ImagineNetwork
from gccg_ros.models.torch_backend import TorchBackend
from gccg_ros.runtime.sampler import Sampler
from gccg_ros.runtime.text import TextEncoder
from gccg_ros_tools.scenes.contact_sheet import contact_sheet
from gccg_ros_tools.scenes.store import SceneSet
from gccg_ros_tools.training.denoising import (
    STABLE_DIFFUSION_CREDIT,
    Denoising,
    new_diffusion,
    require_size,
)
from gccg_ros_tools.training.loop import Task, run_loop, start_accelerator
from gccg_ros_tools.training.presets import IMAGINE_PRESETS
from gccg_ros_tools.training.scene_batches import SceneSamples
from gccg_ros_tools.training.scene_reading import read
from gccg_ros_tools.training.settings import ImagineSettings

_SHOWN_SCENES, _MAX_SHOWN_STEPS = 8, 12


def train_imagine(
    folder: Path, out: Path, preset: str, settings: ImagineSettings, start: Path | None = None
) -> None:
    """Train a new model of `preset`, or go on from the model folder `start`."""
    accelerator, scenes = start_accelerator(settings), SceneSet(folder, "train")
    if start:
        manifest = read_imagine_manifest(start)
        network = load_network(start, manifest)
        text = TextEncoder.of_model(manifest.text_encoder, settings.text_encoder)
    elif settings.stage == 2:
        raise GccgError("Stage 2 builds on stage 1. Give that one's model folder as --model.")
    else:
        network, manifest, text = _new_model(preset, settings, scenes.info.size_px)
    if not settings.crop_px <= manifest.size_px == scenes.info.size_px:
        raise GccgError(
            f"The model has {manifest.size_px} pixels a side, the scenes {scenes.info.size_px} and "
            f"crop_px {settings.crop_px}. Prepare scenes of the model's size, and crop no larger."
        )
    require_size(network, settings.crop_px or manifest.size_px)
    if settings.stage == 2:
        manifest = _with_controls(network, manifest, scenes)
    elif network.controlnet is not None:
        raise GccgError(f"{start} is past stage 1. Go on with --stage 2.")
    if not settings.base and (manifest.words or not start):
        told = words_of(caption for entry in scenes.entries for caption in entry["captions"])
        manifest = manifest.updated({"words": sorted({*manifest.words, *told})})
    backbone_learns = settings.stage == 1 or settings.train_backbone
    for part in (network.unet, network.caption):
        part.requires_grad_(backbone_learns)
    if network.vae is not None:
        network.vae.requires_grad_(False)

    reader = functools.partial(read, network, settings.invents)
    task = Task(
        network,
        manifest,
        Denoising(accelerator, network, manifest.diffusion, settings, reader, settings.invents),
        SceneSamples(scenes, manifest, text, settings),
        scenes,
        functools.partial(_validate, manifest, text, SceneSet(folder, "validation")),
        loader_workers=False,
    )
    run_loop(accelerator, task, settings, out)


def _new_model(
    preset_name: str, settings: ImagineSettings, size_px: int
) -> tuple[ImagineNetwork, ImagineManifest, TextEncoder]:
    preset = IMAGINE_PRESETS[preset_name]
    if settings.base:
        unet, vae = load_stable_diffusion(settings.base)
        text = TextEncoder(settings.text_encoder or f"{settings.base}#pipeline", "clip", 77)
    else:
        unet, vae = build_compact_text_unet(settings.widths), None
        text = TextEncoder.small(settings.text_encoder)
    time_width = unet.time_embedding.linear_2.out_features
    caption = new_caption_adapter(text.features(""), unet.config.cross_attention_dim, time_width)
    network = ImagineNetwork(unet, caption, vae)
    require_size(network, size_px)
    diffusion = new_diffusion(network, size_px, preset.sampling_steps, preset.guidance)
    manifest = ImagineManifest(
        name=preset_name,
        preset=preset_name,
        size_px=size_px,
        diffusion=diffusion.updated({"eta": 1, "spacing": preset.spacing}),
        text_encoder=text.info,
        extractors={},
        content_width=1,
        metadata_ranges={},
        credits=(STABLE_DIFFUSION_CREDIT,) if settings.base else (),
        training=(),
        sha256={},
    )
    return network, manifest, text


def _with_controls(
    network: ImagineNetwork, manifest: ImagineManifest, scenes: SceneSet
) -> ImagineManifest:
    """Add the controls where they are missing, and record what the scenes will teach them."""
    content = scenes[0].scene.content if len(scenes) else None
    extractors, ranges = dict(manifest.extractors), dict(manifest.metadata_ranges)
    if network.controlnet is None:
        manifest = manifest.updated({"content_width": 1 if content is None else len(content)})
        network.add_controls(manifest.content_width)
    elif scenes.info.extractors.get("content") not in (None, extractors.get("content")):
        raise GccgError(
            f"The model's content encoder is '{extractors.get('content', '')}', and the scenes' "
            "is another. Prepare them with `content` set to the model's."
        )
    for name, extractor in scenes.info.extractors.items():
        earlier = extractors.setdefault(name, extractor)
        if not earlier.endswith(extractor):
            extractors[name] = f"{earlier}, then {extractor}"
    for name in METADATA_FIELDS:
        values = [entry["metadata"][name] for entry in scenes.entries if name in entry["metadata"]]
        if values := values + list(ranges.get(name, ())):
            ranges[name] = (min(values), max(values))
    return manifest.updated({"extractors": extractors, "metadata_ranges": ranges})


def _validate(
    manifest: ImagineManifest,
    text: TextEncoder,
    held_out: SceneSet,
    network: ImagineNetwork,
    log: SummaryWriter,
    step: int,
) -> None:
    if not (examples := held_out.spread(_SHOWN_SCENES)):
        return
    diffusion = manifest.diffusion.updated(
        {"steps": min(manifest.diffusion.steps, _MAX_SHOWN_STEPS)}
    )
    sampler, images = Sampler(TorchBackend(network, manifest), diffusion, seed=0), []
    for scene in (example.captioned() for example in examples):
        features = text.features(scene.caption)
        images.append(
            sampler.sample(**scene.arrays(features, manifest.size_px, manifest.content_width))
        )
    log.add_image("validation", contact_sheet(examples, images), step, dataformats="HWC")
