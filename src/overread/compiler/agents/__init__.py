"""Planning with a model. It proposes and words tasks; code verifies them, and answers come from annotations alone."""

from overread.compiler.agents.planners import baseline, refine

__all__ = ["baseline", "refine"]
