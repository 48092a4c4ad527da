"""One module an output layout."""
