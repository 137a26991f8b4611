"""From a goal and a profile to a specification."""
