"""Translators. docs/translation.md is the guide."""
