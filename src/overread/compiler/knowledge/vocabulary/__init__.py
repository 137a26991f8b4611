"""One file for each specialty. `concepts.py` defines their entries."""
