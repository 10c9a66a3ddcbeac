"""Predictions for new rows. This is the only package that unpickles what the store holds."""

from stacker.inference.nodes import BlendNode, ModelNode, pack, unpack
from stacker.inference.stack import Stack
from stacker.inference.upgrades import made_with

__all__ = ["BlendNode", "ModelNode", "Stack", "made_with", "pack", "unpack"]
