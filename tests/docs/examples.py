"""What kind of example each fenced block is, which decides how it is tested. CONTRIBUTING.md has the table."""

import re
import shlex
from enum import Enum, auto
from itertools import groupby, takewhile
from typing import Any

import yaml

from tests.docs.pages import PAGES, ROOT, Block, blocks

BLOCKS = [block for page in PAGES for block in blocks(page)]
# Each has a test of its commands, in test_examples.py here or in the integration tier's test_manual.py.
TESTED_PROGRAMS = {"warmline", "make", "pip", "python", "python3", ".", "helm", "kubectl", "curl"}
_CHART_VALUES = yaml.safe_load((ROOT / "charts/warmline/values.yaml").read_text())


class Kind(Enum):
    NOT_RUN = auto()
    OWN_TEST = auto()
    TRANSCRIPT = auto()
    SHELL = auto()
    MANIFEST = auto()
    CHART_VALUES = auto()
    PROMQL = auto()


def kind_of(block: Block) -> Kind | None:
    content = yaml.safe_load(block.text) if block.language == "yaml" else None
    if block.why_not_run:
        return Kind.NOT_RUN
    if block.needs:
        return Kind.OWN_TEST
    if block.language == "sh":
        return Kind.SHELL if {words[0] for words in commands_of(block.text)} <= TESTED_PROGRAMS else None
    if isinstance(content, dict) and ("kind" in content or content.keys() == {"spec"}):
        return Kind.MANIFEST
    if isinstance(content, dict) and content.keys() <= _CHART_VALUES.keys():
        return Kind.CHART_VALUES
    return {"console": Kind.TRANSCRIPT, "promql": Kind.PROMQL}.get(block.language)


def of_kind(kind: Kind) -> list[Block]:
    return [block for block in BLOCKS if kind_of(block) is kind]


def manifest_of(block: Block) -> dict[str, Any]:
    """A lone `spec` is laid over that of examples/policy.yaml."""
    content = yaml.safe_load(block.text)
    if "kind" in content:
        return content
    policy = yaml.safe_load((ROOT / "examples/policy.yaml").read_text())
    return policy | {"spec": policy["spec"] | content["spec"]}


def commands_of(script: str) -> list[list[str]]:
    """Each simple command's words, without redirections. Those within `$(...)` count too."""
    found = []
    for line in [*script.replace("\\\n", " ").splitlines(), *re.findall(r"\$\((.*?)\)", script)]:
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        for is_separator, group in groupby(lexer, lambda word: word in {"&&", "||", "|", "&", ";", "do", "done"}):
            words = list(takewhile(lambda word: word not in {">", "<"}, group))
            if not is_separator and words[0] != "for":
                found.append([words[0].removeprefix(".venv/bin/"), *words[1:]])
    return found


def calls_of(program: str) -> list[tuple[Block, list[str]]]:
    """The arguments of its every call. A block that is not run as a whole may still have some."""
    scripts = [(block, block.text) for block in BLOCKS if block.language == "sh"]
    scripts += [(block, typed(block)) for block in BLOCKS if block.language == "console"]
    return [(block, words[1:]) for block, script in scripts for words in commands_of(script) if words[0] == program]


def typed(transcript: Block) -> str:
    return "\n".join(re.findall(r"^\$ (.*)", transcript.text.replace("\\\n", " "), re.MULTILINE))
