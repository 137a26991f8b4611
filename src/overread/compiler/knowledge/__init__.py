"""What the planner knows of medicine: built-in vocabularies, and guidelines that the user adds."""
