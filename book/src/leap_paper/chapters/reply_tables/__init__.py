"""Experiments on reply tables, where a cloud's answer to every hint is stored in advance."""
