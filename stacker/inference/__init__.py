"""Predictions for new rows. This is the only package that unpickles what the store holds."""

from stacker.inference.nodes import BlendNode, ModelNode, pack, unpack
from stacker.inference.stack import Stack

__all__ = ["BlendNode", "ModelNode", "Stack", "pack", "unpack"]
