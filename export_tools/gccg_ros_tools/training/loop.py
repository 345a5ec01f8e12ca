"""The one training loop: data order, schedule, moving average, checkpoints and logs."""

import atexit
import copy
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator
from accelerate.utils import send_to_device
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from gccg_ros import files
from gccg_ros.errors import GccgError
from gccg_ros.models.folder import save_model
from gccg_ros.runtime.manifest import BaseManifest
from gccg_ros_tools.pairs.store import PairSet
from gccg_ros_tools.scenes.store import SceneSet
from gccg_ros_tools.training import checkpoint
from gccg_ros_tools.training.optimizer import Optimizer
from gccg_ros_tools.training.settings import LoopSettings

_log = logging.getLogger(__name__)


class Objective(Protocol):
    parts: dict[str, Any]
    """Its own state for the checkpoint, by name."""

    def backward(self, forward: Callable[..., Tensor], batch: Any) -> dict[str, Tensor]:
        """Give the network, which `forward` calls, its gradients. Returns the losses by name."""


def has_bf16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def start_accelerator(settings: LoopSettings) -> Accelerator:
    on_gpu = torch.cuda.is_available()
    bf16 = settings.precision == "bf16" or (settings.precision == "auto" and has_bf16())
    accelerator = Accelerator(mixed_precision="bf16" if bf16 else "no", cpu=not on_gpu)
    if settings.batch_size % accelerator.num_processes:
        raise GccgError(
            f"batch_size {settings.batch_size} cannot be shared by {accelerator.num_processes} "
            "processes. Make it a multiple of their number."
        )
    if accelerator.num_processes > 1:
        atexit.register(accelerator.end_training)
    torch.manual_seed(settings.seed)
    return accelerator


@dataclass(frozen=True)
class Task:
    """What the loop trains, on what, and how it is checked."""

    network: nn.Module
    manifest: BaseManifest
    objective: Objective
    samples: torch.utils.data.Dataset
    """Indexed by position in the run; a sample is a named tuple of tensors."""
    data: PairSet | SceneSet
    validate: Callable[[Any, SummaryWriter, int], None]
    """Given the moving average, the log and the step."""
    loader_workers: bool = True
    """Whether samples can be made in other processes."""
    save: Callable[[Path, Any, BaseManifest], None] = save_model


def run_loop(accelerator: Accelerator, task: Task, settings: LoopSettings, out: Path) -> None:
    """Train, or go on training, in `out`. The moving average ends up in `out/model`."""
    data, network, manifest, objective = task.data, task.network, task.manifest, task.objective
    if not len(data):
        raise GccgError(f"{data.folder} has nothing to train on. Run 'gccg prepare' to its end.")
    steps = settings.steps or math.ceil(settings.epochs * len(data) / settings.batch_size)
    run = settings.model_dump(mode="json", exclude=checkpoint.WITHOUT_EFFECT)
    origin = manifest.fingerprint() if manifest.sha256 else ""
    run |= {
        name: Path(run[name]).name
        for name in checkpoint.PATHS
        if Path(run.get(name, "")).is_absolute()
    }
    run |= {"pairs": len(data), "data": data.info.recipe, "origin": origin}
    run["data_digest"] = data.digest()

    place(network, accelerator.device)
    network.train()
    average = copy.deepcopy(network).requires_grad_(False).eval()
    forward = accelerator.prepare(network)  # It may move the weights, of which Muon keeps views.
    optimizer = Optimizer(network.parameters(), settings.optimizer, settings.learning_rate)
    parts = {"network": network, "average": average, "optimizer": optimizer, **objective.parts}
    saved = out / checkpoint.FILE
    with accelerator.main_process_first():
        if accelerator.is_main_process and not saved.exists():
            files.require_unused(out)
            checkpoint.save(saved, 0, run, parts)
        done = checkpoint.restore(saved, run, parts)
    if (out / "model").exists():
        _log.info("This run is finished already.")
        return

    batches = _loader(accelerator, task, settings, range(done, steps))
    writer = None
    if accelerator.is_main_process:
        writer = SummaryWriter(str(out / "tensorboard"), purge_step=done + 1)
    progress = tqdm(batches, total=steps, initial=done, disable=None if writer else True)
    for step, batch in enumerate(progress, done + 1):
        losses = objective.backward(forward, send_to_device(batch, accelerator.device))
        if not all(loss.isfinite() for loss in losses.values()):
            raise GccgError(f"The loss is not finite at step {step}. Lower the learning_rate.")
        warmth = min(step / max(settings.warmup_steps, 1), 1)
        optimizer.step(warmth * (1 + math.cos(math.pi * (step - 1) / steps)) / 2)
        _follow(average, network, min(settings.ema_decay, step / (step + 9)))
        if writer is None:
            continue
        for name, loss in losses.items():
            writer.add_scalar(f"loss/{name}", loss.item(), step)
        if step % settings.checkpoint_every == 0 or step == steps:
            checkpoint.save(saved, step, run, parts)
        if step % settings.validate_every == 0 or step == steps:
            task.validate(average, writer, step)
            writer.flush()

    if writer is not None:
        writer.close()
        record = {
            "name": out.absolute().name,
            "credits": tuple(dict.fromkeys(manifest.credits + data.info.credits)),
            "training": (*manifest.training, run),
        }
        task.save(out / "model", average, manifest.updated(record))
    accelerator.wait_for_everyone()


def place(module: Any, device: torch.device) -> None:
    """Channels-last kernels are faster on CPU and GPU, and are what the optimiser views."""
    module.to(device, memory_format=torch.channels_last)


def _loader(
    accelerator: Accelerator, task: Task, settings: LoopSettings, steps: range
) -> torch.utils.data.DataLoader:
    """This process's share of each step's batch."""
    share = settings.batch_size // accelerator.num_processes
    firsts = (step * settings.batch_size + accelerator.process_index * share for step in steps)
    positions = (list(range(first, first + share)) for first in firsts)
    workers = 6 if task.loader_workers and accelerator.device.type != "cpu" else 0
    return torch.utils.data.DataLoader(task.samples, batch_sampler=positions, num_workers=workers)


@torch.no_grad()
def _follow(average: nn.Module, network: nn.Module, decay: float) -> None:
    update = torch.optim.swa_utils.get_ema_multi_avg_fn(decay)
    update(list(average.parameters()), list(network.parameters()), None)
