"""One module for each kind of request. Each answers a whole batch at once."""
