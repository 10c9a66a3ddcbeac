"""Predictions for new rows. This is the only package that unpickles what the store holds."""

from stacker.inference.nodes import BlendNode, FoldModel, ModelNode, pack
from stacker.inference.stack import Stack

__all__ = ["BlendNode", "FoldModel", "ModelNode", "Stack", "pack"]
