"""Trained word vectors: queries and file formats."""
