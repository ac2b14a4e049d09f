"""From files and iterables to a corpus of ids and its vocabulary."""
