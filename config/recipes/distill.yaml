# The distillation of the shipped generator; see docs/model_card.md.
batch_size: 12
learning_rate: 0.0008
ema_decay: 0.99
teacher_weight: 0
critic_by_class: true
pixel_weight: 1.2
edge_weight: 1.5
feature_weight: 0.5
adversarial_weight: 0.13
speck_weight: 4
lattice_weight: 2
fixed_pattern_weight: 30
