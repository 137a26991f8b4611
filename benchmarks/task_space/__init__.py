"""Task-Space F1 of the planner on synthetic tables with model-labelled reference lists."""
