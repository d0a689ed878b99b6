"""The sandwich whose hints are selected: evidence that only the edge has, shown to the cloud."""
