"""A Hugging Face language model as one .hgc file, and text from it. See docs/generation.md."""

from .building import build, cached
from .running import Generator, Sampling
from .settings import Settings

__all__ = ["Generator", "Sampling", "Settings", "build", "cached"]
