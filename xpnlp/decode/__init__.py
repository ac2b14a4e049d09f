"""Choosing tokens from a model's scores: by sampling, or by beam search."""
