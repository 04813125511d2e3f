# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""A workbook's number as its format shows it, or else in full."""

from __future__ import annotations

import functools
import re
from datetime import datetime, timedelta
from decimal import ROUND_HALF_UP, Decimal

# Formats that a file names only by number. Where the reader's country decides, we use ISO 8601.
BUILT_IN = {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%"}
BUILT_IN |= dict.fromkeys([14, *range(27, 32), 34, 35, 36, *range(50, 59)], "yyyy-mm-dd")
BUILT_IN |= {15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm AM/PM", 19: "h:mm:ss AM/PM"}
BUILT_IN |= {20: "h:mm", 21: "h:mm:ss", 22: "yyyy-mm-dd h:mm", 32: "h:mm", 33: "h:mm:ss"}
BUILT_IN |= {37: "#,##0", 38: "#,##0", 39: "#,##0.00", 40: "#,##0.00"}
BUILT_IN |= {45: "mm:ss", 46: "[h]:mm:ss", 47: "mm:ss.0"}

_MONTHS = """January February March April May June July August September October November
    December""".split()
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday".split()
_TOKEN = re.compile(
    r"(?P<time>am/pm|a/p|y+|m+|d+|h+|s+(?:\.0{1,3})?|\[(?:h+|m+|s+)\])"
    r"|(?P<digits>general|[,.]?[#0?][#0?,.]*)|(?P<percent>%)"
    r"|(?P<unknown>\[[<>=]|[beg@])"  # a condition, an exponent, another calendar, or text
    r'|"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^]-]*)[^]]*\]'
    r"|\[[^]]*\]|[_*]."  # colour and padding
    r"|(?P<end>;)|(?P<sign>.)",
    re.IGNORECASE,
)
# A strict workbook stores a date, a time of day or a duration in the forms of ISO 8601.
_MOMENT = re.compile(r"(?P<date>\d{4}-\d\d-\d\d)?T?((?P<h>\d\d):(?P<m>\d\d):?(?P<s>[\d.]*))?Z?")
_DURATION = re.compile(r"-?P((?P<d>\d+)D)?(T((?P<h>\d+)H)?((?P<m>\d+)M)?((?P<s>[\d.]+)S)?)?")
_SECONDS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}

Tokens = list[tuple[str, str]]  # of a format's section; each is a kind and a text


def show(stored: str, code: str, from_1904: bool) -> str:
    """Return the number as shown.

    >>> show("0.30000000000000004", "General", False), show("0.125", "0%", False)
    ('0.3', '13%')
    >>> show("45000.75", "d mmm yyyy h:mm", False)
    '15 Mar 2023 18:00'
    """
    number = Decimal(f"{float(stored):.15g}")  # A workbook shows 15 digits; the rest is noise.
    positive, negative, zero = _sections(code[:255])
    try:
        if _texts(positive, "time"):
            shown = _serial(float(stored), positive, from_1904)
        elif number == 0 and re.search(r"[^\W_]", "".join(text for _, text in zero)):
            shown = _number(abs(number), zero)  # One that is shown as a blank or a dash stays a 0.
        else:
            shown = _number(abs(number), positive)
        if shown and number < 0:  # Its own section may mark it by colour alone.
            own = _number(abs(number), negative)
            is_marked = set(own) - set(shown + "0123456789., ")
            shown = own if is_marked or own.isalpha() else "-" + shown
    except ArithmeticError:  # too large for its format
        shown = ""
    return shown or _in_full(number)


def show_iso(stored: str, code: str, from_1904: bool) -> str:
    """Return a date, time or duration as shown, or as stored if its format is for none of them.

    >>> show_iso("10:59:59.9999", "h:mm", False), show_iso("PT26H30M", "[h]:mm", False)
    ('11:00', '26:30')
    """
    match = _MOMENT.fullmatch(stored) or _DURATION.fullmatch(stored)
    section = _sections(code[:255])[0]
    if not (match and stored and _texts(section, "time")):
        return stored
    parts = match.groupdict()
    seconds = sum(float(parts.get(unit) or 0) * worth for unit, worth in _SECONDS.items())
    if not parts.get("date"):
        return show(str(seconds / (-86_400 if stored[0] == "-" else 86_400)), code, from_1904)
    first = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 30)
    seconds += (datetime.fromisoformat(match["date"]) - first).total_seconds()
    return _time(first, seconds, section)


@functools.lru_cache(1024)
def _sections(code: str) -> list[Tokens]:
    """Return the sections for positive numbers, negative ones and zero. Any may be empty."""
    sections: list[Tokens] = [[]]
    for match in _TOKEN.finditer(code):
        if match["end"]:
            sections.append([])
        elif kind := match.lastgroup:
            sections[-1].append((kind, match[kind].lower() if kind == "time" else match[kind]))
    kinds = {kind for kind, _ in sections[0]}
    if "unknown" in kinds or {"time", "digits"} <= kinds:
        return _sections("yyyy-mm-dd" if kinds & {"time", "digits"} == {"time"} else "")
    return (sections + [[], []])[:3]


def _texts(tokens: Tokens, wanted: str) -> list[str]:
    return [text for kind, text in tokens if kind == wanted]


def _number(size: Decimal, tokens: Tokens) -> str:
    """Fill in a section. Return "" for a fraction, an exponent, or thousands shown as "k"."""
    patterns = _texts(tokens, "digits")
    is_fraction = len(patterns) > 1 and ("sign", "/") in tokens
    is_odd = "".join(patterns).endswith(",") or "".join(patterns[:-1]).strip("#0?")
    if is_fraction or is_odd or any(kind in ("time", "unknown") for kind, _ in tokens):
        return ""
    if not patterns:  # Words may stand for the number.
        words = "".join(text for _, text in tokens).strip()
        return words if any(map(str.isalnum, words)) else ""
    digits = _digits(size.scaleb(2 * tokens.count(("percent", "%"))), "".join(patterns))
    whole, point, fraction = digits.partition(".")
    runs = []  # Digits are shared out from the right, and the first run takes all that are left.
    for pattern in reversed(patterns[1:]):
        cut = max(0, len(whole) - len(pattern.partition(".")[0]))
        runs.append(whole[cut:])
        whole = whole[:cut]
    runs.append(whole)
    runs[0] += point + fraction
    return _filled(tokens, "digits", runs[::-1])


def _digits(size: Decimal, pattern: str) -> str:
    if pattern.lower() == "general":
        return _in_full(size)
    before, _, after = pattern.partition(".")
    size = size.quantize(Decimal(10) ** -len(after), ROUND_HALF_UP)
    whole, _, fraction = format(size, ",f" if "," in before else "f").partition(".")
    fraction = fraction.rstrip("0").ljust(after.count("0"), "0")
    width = len(before.replace(",", "").lstrip("#?"))  # from the first 0 on
    return f"{whole.zfill(width)}.{fraction}".rstrip(".")


def _in_full(number: Decimal) -> str:
    return format(number, "f" if -10 < number.adjusted() < 20 else "E")


def _serial(days: float, tokens: Tokens, from_1904: bool) -> str:
    if days < (0 if from_1904 else 1) and re.search("y|d|mmm", " ".join(_texts(tokens, "time"))):
        return ""  # The calendar has not begun.
    # The 1900 system counts a 29 February that never was, as day 60.
    first = datetime(1904, 1, 1) if from_1904 else datetime(1899, 12, 31 if days < 60 else 30)
    return _time(first, abs(days) * 86_400, tokens)


def _time(first: datetime, seconds: float, tokens: Tokens) -> str:
    codes = _texts(tokens, "time")
    seconds = round(seconds, "".join(codes).count("0"))
    moment = first + timedelta(seconds=seconds)
    has_noon = "am/pm" in codes or "a/p" in codes
    hour = (moment.hour - 1) % 12 + 1 if has_noon else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    numbers |= {"[h": int(seconds // 3600), "[m": int(seconds // 60), "[s": int(seconds)}
    month, day, noon = _MONTHS[moment.month - 1], _DAYS[moment.weekday()], "AP"[moment.hour // 12]
    words = {"mmm": month[:3], "mmmm": month, "mmmmm": month[0], "ddd": day[:3], "dddd": day}
    words |= dict.fromkeys(["y", "yy"], f"{moment.year % 100:02}")
    words |= dict.fromkeys(["yyy", "yyyy"], str(moment.year))
    words |= {"am/pm": noon + "M", "a/p": noon}

    values = []
    for before, code, after in zip(["", *codes], codes, [*codes[1:], ""]):
        letters, point, zeros = code.partition(".")
        number = numbers.get(code[0], numbers.get(code[:2], moment.year))
        if code[0] == "m" and ("h" in before or "s" in after):  # Only its place tells.
            number = moment.minute
        fraction = point + f"{moment.microsecond:06}"[: len(zeros)]
        values.append(words.get(code, str(number).zfill(len(letters.strip("[]"))) + fraction))
    return _filled(tokens, "time", values)


def _filled(tokens: Tokens, wanted: str, values: list[str]) -> str:
    return "".join(values.pop(0) if kind == wanted else text for kind, text in tokens).strip()
