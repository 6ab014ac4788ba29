"""The HTTP API. A request passes `middleware`, `admission` and `fast_path`, then `routes`."""
