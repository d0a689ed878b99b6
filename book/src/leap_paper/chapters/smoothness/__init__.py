"""The smoothness of the real sandwich's loss, which the page on the proof shows."""
