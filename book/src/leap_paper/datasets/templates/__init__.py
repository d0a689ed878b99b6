"""Templates that several data sets share."""
