"""Save and load models, and apply them without any training or plotting library."""

from hepmva.deploy.model import Model
from hepmva.deploy.storage import load, save

__all__ = ["Model", "load", "save"]
