import pytest

from warmline.wording import printable, printable_block


@pytest.mark.parametrize(
    ("name", "shown"),
    [
        ("a\nVerdict: ok", r"a\nVerdict: ok"),
        ("\x1b[2J\r", r"\x1b[2J\r"),
        ("\u2028\u202e", r"\u2028\u202e"),
        ("模 é", "模 é"),
    ],
)
def test_a_name_stays_on_its_line_and_commands_nothing(name, shown):
    assert printable(name) == shown
    assert printable_block(f"{printable(name)}\n\x07") == f"{shown}\n\\x07"
