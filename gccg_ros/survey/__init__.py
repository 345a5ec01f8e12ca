"""The second stage: what the vehicle has seen of its surroundings, from above."""
