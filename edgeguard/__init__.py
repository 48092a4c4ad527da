"""Keeps a camera inspection line inspecting.

The public Python surface is `edgeguard.__version__` and `edgeguard.camera`. All else is internal.
"""

__version__ = "0.1.0"
