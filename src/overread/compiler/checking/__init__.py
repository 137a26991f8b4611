"""The item audit. It reads the sources again with code of its own, so that a fault of the generator cannot hide."""

from overread.compiler.checking.audit import ItemAudit, pixel_hash
from overread.compiler.checking.claims import ItemClaim, ItemFault, SourceValue

__all__ = ["ItemAudit", "ItemClaim", "ItemFault", "SourceValue", "pixel_hash"]
