"""Planning with a model. It proposes and words tasks; code verifies them, and answers come from annotations alone."""

from overread.compiler.agents.baselines import baseline
from overread.compiler.agents.refining import refine

__all__ = ["baseline", "refine"]
