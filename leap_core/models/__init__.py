"""Finding, loading and running transformers models, for the edge and the local cloud."""
