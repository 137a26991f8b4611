"""The published rejection rules, in code. Every task passes here, whoever proposed or edited it."""

from overread.compiler.verifier.fields import field_fault
from overread.compiler.verifier.tasks import verify

__all__ = ["field_fault", "verify"]
