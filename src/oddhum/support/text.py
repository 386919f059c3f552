"""Escaping and pluralization."""

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def escape_control_characters(text: str) -> str:
    """Escape control characters and undecodable bytes, which a terminal would interpret."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def escape_csv_formula(path: str) -> str:
    """Return an equivalent path that a spreadsheet does not evaluate as a formula."""
    return f"./{path}" if path.startswith(_FORMULA_STARTS) else path


def escape_csv_text(text: str) -> str:
    """Prefix an apostrophe to text that a spreadsheet would evaluate as a formula."""
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def format_count(count: int, noun: str) -> str:
    """Return `count` and `noun`, pluralized with an s."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
