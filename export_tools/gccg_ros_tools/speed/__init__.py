"""What `gccg benchmark` measures, and what it measures against.

It times each stage and the whole, from arrays in host memory to the image there, on up to 80 frames
after a warm-up. Then each baseline takes turns with our generator, on the same frames, weights,
noise and steps: diffusers' ControlNet pipeline, the same under `torch.compile`, our torch back end,
and ONNX Runtime's default sessions on our graphs. They compute in float16 on a GPU and in float32
on a CPU. It also gives the worst of five images' PSNR against float32, the share of a GPU's
arithmetic limit, and the start and memory of a new process. The paper preset has random weights,
and its contenders run one after the other, so that 24 GB are enough.
"""
