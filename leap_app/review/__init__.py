"""The labelling loop: the sheet that a person reviews, and the answers beside their own columns."""
