"""A stand-in for the Compute Engine API, Google's token endpoint and the metadata server."""

from .cloud import Gcp

__all__ = ["Gcp"]
