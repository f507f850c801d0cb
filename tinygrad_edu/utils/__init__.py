"""Batching data, and saving weights."""

from tinygrad_edu.utils import data

__all__ = ["data"]
