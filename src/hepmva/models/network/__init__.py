"""Fitted neural networks: a list of layers whose one forward pass serves training and scoring."""

from hepmva.models.network.forms import Autoencoding, Ensemble, Network
from hepmva.models.network.images import Convolution, Pooling, Upsampling
from hepmva.models.network.layers import Branch, Dense, Embedding, Layer, Maxout, Scaling
from hepmva.models.network.particles import ParticleSum, Recurrent

__all__ = [
    "Autoencoding",
    "Branch",
    "Convolution",
    "Dense",
    "Embedding",
    "Ensemble",
    "Layer",
    "Maxout",
    "Network",
    "ParticleSum",
    "Pooling",
    "Recurrent",
    "Scaling",
    "Upsampling",
]
