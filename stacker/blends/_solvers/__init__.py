"""The losses and optimisers behind the linear blends."""
