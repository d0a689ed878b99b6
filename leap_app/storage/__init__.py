"""The formats of a tuned folder, and the migrations from earlier versions of them."""
