"""The web page on which a person reads a benchmark."""
