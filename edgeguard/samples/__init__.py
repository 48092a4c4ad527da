"""Known good and bad pictures: how each model does on them, and whether a change does worse.

Only `process` and `tolerance` import numpy. They run in a child, so the supervisor may use the rest.
"""
