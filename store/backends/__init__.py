"""Key-value storage. `base` defines the interface, and `connect` opens SQLite or Redis."""
