"""What the processes share: their messages, the ring, and how a child's life is tied to its parent's."""
