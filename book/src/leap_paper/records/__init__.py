"""Run records: their keys, their store, and checking them again."""
