"""Reads and renders medical images. A coordinate's name says which frame of reference it is in."""
