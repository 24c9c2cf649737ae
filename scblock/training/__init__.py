"""How encoders learn: samplers, losses and the one loop."""
