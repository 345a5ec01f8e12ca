# The shipped generator before its distillation; see docs/model_card.md.
learning_rate: 0.002
pure_noise_share: 0.75
ema_decay: 0.98
