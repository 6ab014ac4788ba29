"""The routes. Those that write are plain functions, which FastAPI runs on its own threads."""

from . import health, items, lists, releases, users

ROUTERS = [module.router for module in (lists, users, items, releases, health)]
