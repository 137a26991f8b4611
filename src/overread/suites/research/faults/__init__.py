"""`--setting planted-faults`: a few inputs get a fault, and the agent is scored on reporting them."""
