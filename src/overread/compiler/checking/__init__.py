"""The item audit. It reads the sources again with code of its own, so that a fault of the generator cannot hide."""

from overread.compiler.checking.audit import Audit, pixel_hash
from overread.compiler.checking.claim import Claim, Fault, Reading

__all__ = ["Audit", "Claim", "Fault", "Reading", "pixel_hash"]
