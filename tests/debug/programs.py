"""Programs that several tests record."""

import linecache

import numpy as np

import tinygrad_edu as tg
import tinygrad_edu.nn.functional as F
from tinygrad_edu import nn


class VAE(nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = nn.Sequential(
            *(nn.Conv2d(1, 32, 4, 2, 1), nn.ReLU(), nn.Conv2d(32, 32, 4, 2, 1), nn.ReLU()),
            *(nn.Conv2d(32, 32, 4, 2, 1), nn.ReLU(), nn.Flatten(), nn.Linear(512, 256), nn.ReLU()),
        )
        self.mean, self.log_sigma = nn.Linear(256, 10), nn.Linear(256, 10)
        self.decoder = nn.Sequential(
            *(nn.Linear(10, 256), nn.ReLU(), nn.Linear(256, 512), nn.ReLU()),
            lambda h: h.reshape(-1, 32, 4, 4),
            *(nn.ConvTranspose2d(32, 32, 4, 2, 1), nn.ReLU(), nn.ConvTranspose2d(32, 32, 4, 2, 1), nn.ReLU()),
            nn.ConvTranspose2d(32, 1, 4, 2, 1),
        )

    def forward(self, x):
        h = self.encoder(x)
        mean, log_sigma = self.mean(h), self.log_sigma(h)
        return self.decoder(mean + tg.randn_like(mean) * log_sigma.exp()), mean, log_sigma


def vae_loss(model, x):
    logits, mean, log_sigma = model(x)
    error = F.binary_cross_entropy_with_logits(logits, x, reduction="sum") / len(x)
    kl = 0.5 * (mean**2 + (2 * log_sigma).exp() - 1 - 2 * log_sigma).sum() / len(x)
    return error + kl


def leaky_div(a, b):
    def leaky_div_pullback(dy):
        """da = dy * (1 / b)"""
        return dy * np.divide(1, b), None

    return a / b, leaky_div_pullback


def found(trace):
    """Each finding's kind, and the text of its line."""
    return [(one.kind, linecache.getline(one.filename, one.line).strip()) for one in trace.findings]
