"""The methods that tune no weights."""
