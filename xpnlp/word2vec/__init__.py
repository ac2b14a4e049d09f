"""Training word2vec: CBOW and skip-gram with negative sampling."""
