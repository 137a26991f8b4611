"""Plans a benchmark by rule: from a goal and the annotations to a specification."""
