"""Logs, as text or as one JSON object a line."""

import json
import logging
from datetime import UTC, datetime

# What a caller may attach through `extra`.
_FIELDS = ("namespace", "policy", "reason")
_NUMBERS = ("current_gpus", "desired_gpus")


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        entry |= {field: str(getattr(record, field)) for field in _FIELDS if hasattr(record, field)}
        entry |= {field: getattr(record, field) for field in _NUMBERS if hasattr(record, field)}
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


class _TextFormatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        fields = record.__dict__
        subject = f"{fields['namespace']}/{fields['policy']}" if "policy" in fields else record.name
        reason = f" [{fields['reason']}]" if "reason" in fields else ""
        # Model names are users' text, and must not start a line of their own.
        message = record.message.replace("\n", "\\n")
        return f"{self.formatTime(record)} {record.levelname:<7} {subject}{reason}: {message}"


def configure_logging(log_format: str, level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonFormatter() if log_format == "json" else _TextFormatter())
    # Libraries stay at warnings: Kopf logs every pod event at info, and HTTP clients log headers at debug.
    logging.basicConfig(level=logging.ERROR if level == "error" else logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("warmline").setLevel(level.upper())
    logging.captureWarnings(True)
