"""Putting users' text into messages."""

from collections.abc import Iterable

LISTED = 20


def printable(text: str) -> str:
    """`text` with its control characters spelled out, so that a terminal shows them and obeys none."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def quoted(names: Iterable[str]) -> str:
    """The first few names on one line."""
    names = list(names)
    more = f" and {len(names) - LISTED:,} more" if len(names) > LISTED else ""
    return ", ".join(repr(name) for name in names[:LISTED]) + more


def listed(lines: Iterable[str]) -> str:
    """The first few lines, indented."""
    lines = list(lines)
    more = [f"... and {len(lines) - LISTED:,} more"] if len(lines) > LISTED else []
    return "\n".join(f"  {printable(line)}" for line in lines[:LISTED] + more)
