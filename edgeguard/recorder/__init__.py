"""The flight recorder: history, incidents and profiles, and the report that is made of them."""
