"""The proxy through which a command-line agent in the sandbox reaches the run's model.

No request is passed on as it came. Each is read into plain messages and tools, and only those go to the provider.
"""

from overread.agents.proxy.server import ModelProxy, serve_model

__all__ = ["ModelProxy", "serve_model"]
