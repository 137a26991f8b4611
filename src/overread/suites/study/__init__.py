"""Whole studies and slides: the agent reads them in a viewer, and must point at its evidence."""
