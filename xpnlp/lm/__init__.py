"""Language models. docs/language-models.md is the guide."""
