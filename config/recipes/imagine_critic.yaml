# The last stage of the shipped `imagine`, which gives it its texture; see docs/imagine.md.
steps: 5000
batch_size: 16
crop_px: 0
learning_rate: 0.0012
ema_decay: 0.99
condition_dropout: 0.05
pure_noise_share: 0.02
noise_bias: 1.4
invents: true
feature_weight: 0.3
adversarial_weight: 0.05
lattice_weight: 0.5
subject_weight: 0.022
