"""What keeps a one-step picture free of blocks and lattices, and true to its land cover."""

import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState

from gccg_ros.models.build import build_compact
from gccg_ros_tools.training.critic import Critic
from gccg_ros_tools.training.patterns import fixed_pattern, lattice, smooth_upsampling


def test_a_pattern_of_the_latents_cells_costs_far_more_than_grain_or_a_line():
    torch.manual_seed(0)
    grain, line = torch.randn(1, 3, 96, 96) * 0.1, torch.zeros(1, 3, 96, 96)
    line[..., 41] = 0.5
    repeated = (torch.randn(1, 3, 4, 4) * 0.1).repeat(1, 1, 24, 24)
    assert lattice(repeated, 4) > 4 * max(lattice(grain, 4), lattice(line, 4))


def test_only_what_every_picture_has_in_one_place_is_a_fixed_pattern():
    torch.manual_seed(0)
    grain, bar = torch.randn(6, 3, 96, 96) * 0.1, torch.zeros(96, 96)
    bar[10:13] = 0.3
    assert abs(fixed_pattern(grain)) < 1e-4
    assert abs(fixed_pattern(grain + bar) - bar.square().mean()) < 2e-4


def test_smoothed_upsampling_turns_a_ramp_into_a_ramp_and_not_into_steps():
    unet = build_compact((8, 8)).unet
    upsampler, ramp = unet.up_blocks[0].upsamplers[0], torch.arange(8.0).expand(1, 8, 8, 8)

    def stepped():
        return upsampler(ramp)[..., 2:-2, 2:-2].diff(2).abs().max()

    assert stepped() > 0.01
    smooth_upsampling(unet)
    assert stepped() < 1e-4


def test_a_photo_of_another_class_is_no_photo_of_the_drawn_one(critic_network):
    torch.manual_seed(0)
    AcceleratorState._reset_state(True)
    critic = Critic(Accelerator(cpu=True), critic_network, classes=2)
    colours = torch.tensor([[0.5, -0.3, -0.4], [-0.5, 0.2, -0.5]])[..., None, None]
    covers = torch.eye(2)[..., None, None].expand(2, 2, 8, 8)

    def doubt(drawn_from):
        image, target = (colours + torch.randn(2, 3, 32, 32) * 0.1 for _ in range(2))
        both = torch.cat([covers, drawn_from])
        return critic.losses(image, target, torch.ones(()), both)["adversarial"].item()

    for _ in range(25):
        doubt(covers.flip(0))
    assert doubt(covers.flip(0)) > 3 * doubt(covers)
