"""When the cloud pays: what `leap tune` does by default, against both of its halves."""
