"""From findings to verdicts: the rules for a frame, and the parts that frames belong to."""
