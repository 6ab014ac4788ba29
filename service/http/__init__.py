"""The HTTP API. A request passes `middleware` and `fast_path` on its way to `routes`."""
