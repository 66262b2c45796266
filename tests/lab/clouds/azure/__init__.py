"""A stand-in for Azure Resource Manager, Entra ID's token endpoint and the retail price list."""

from .cloud import Azure

__all__ = ["Azure"]
