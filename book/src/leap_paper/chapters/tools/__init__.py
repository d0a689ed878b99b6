"""Tables 2 and 3: tool use."""
