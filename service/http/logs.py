"""Formats the server's log as one JSON object per line, or as plain text on a terminal."""

import logging
import sys
from datetime import UTC, datetime
from typing import Any

import orjson


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return orjson.dumps(line, option=orjson.OPT_UTC_Z).decode()


class PlainFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        fields = (f"{name}={value}" for name, value in getattr(record, "fields", {}).items())
        return " ".join([self.formatTime(record, "%H:%M:%S"), record.message, *fields])


def log_config() -> dict[str, Any]:
    formatter = PlainFormatter if sys.stderr.isatty() else JsonFormatter
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"kni": {"()": formatter}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "kni"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {"kni": {"level": "INFO"}, "uvicorn.error": {"level": "INFO"}},
    }
