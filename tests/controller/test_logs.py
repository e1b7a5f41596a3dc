import json
import logging

import pytest

from warmline.controller.logs import configure_logging


@pytest.fixture
def logged(capsys):
    handlers = logging.root.handlers[:]

    def log(log_format):
        configure_logging(log_format, "info")
        logging.getLogger("warmline.x").info("two\nlines", extra={"namespace": "ml", "policy": "p", "reason": "Demand"})
        logging.getLogger("warmline.x").debug("too fine")
        return capsys.readouterr().err.splitlines()

    yield log
    logging.root.handlers[:] = handlers
    logging.captureWarnings(False)


def test_json_is_one_object_a_line(logged):
    (entry,) = map(json.loads, logged("json"))
    assert (entry["level"], entry["policy"], entry["reason"], entry["message"]) == ("info", "p", "Demand", "two\nlines")


def test_text_names_the_policy_on_one_line(logged):
    (line,) = logged("text")
    assert line.endswith("INFO    ml/p [Demand]: two\\nlines")
