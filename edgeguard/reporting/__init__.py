"""Messages, and the ways by which they leave the supervisor."""
