"""The one stream of random numbers. It is drawn on the host, so a seed means the same on every device."""

import numpy as np

generator = np.random.default_rng()


def manual_seed(seed: int) -> None:
    """Restart the stream, so that a program draws the same numbers every time."""
    generator.bit_generator.state = np.random.PCG64(int(seed) % 2**64).state
