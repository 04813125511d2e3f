# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
r"""An invitation (iCalendar, RFC 5545) as the lines that a mail program shows.

>>> read("BEGIN:VEVENT\nDTSTART;TZID=Europe/Oslo:20310417T090000\nUID:7\nEND:VEVENT")
'Start: 2031-04-17 09:00 (Europe/Oslo)'
"""

from __future__ import annotations

import re

_LABELS = {"SUMMARY": "Event", "METHOD": "Invitation", "URL": "URL"}
_TIMES = {"DTSTART": "Start", "DTEND": "End", "DUE": "Due", "COMPLETED": "Completed"}
_TIMES |= {"RRULE": "Repeats", "EXDATE": "Except", "RDATE": "Also on"}
_TIMES |= {"RECURRENCE-ID": "In place of"}
_FOR_PROGRAMS = re.compile(
    "X-.*|UID|DTSTAMP|SEQUENCE|PRODID|VERSION|CALSCALE|CREATED|LAST-MODIFIED|CLASS|TRANSP|ATTACH"
)
_UNSHOWN = "VTIMEZONE", "VALARM"  # Their dates and descriptions are not the event's.
_PROPERTY = re.compile(r'([\w-]+)(?=[;:])((?:"[^"]*"|[^":])*):(.*)')
_PARAMETER = re.compile(r';(CN|TZID|PARTSTAT)=("[^"]*"|[^;]*)', re.IGNORECASE)
_TIME = re.compile(r"\b(\d{4})(\d\d)(\d\d)(?:T(\d\d)(\d\d)\d\d(Z?))?\b")


def read(calendar: str) -> str:
    lines, is_shown = [], True
    for line in re.sub(r"\n[ \t]", "", calendar).split("\n"):
        match = _PROPERTY.match(line)
        name = match[1].upper() if match else ""
        if not match:
            lines.append(line)
        elif name in ("BEGIN", "END"):
            if match[3].strip().upper() in _UNSHOWN:
                is_shown = name == "END"
        elif is_shown and match[3] and not _FOR_PROGRAMS.fullmatch(name):
            lines.append(_line(name, match[2], match[3]))
    return "\n".join(lines).strip()


def _line(name: str, parameters: str, value: str) -> str:
    value = re.sub(r"\\([\\;,nN])", lambda m: "\n" if m[1] in "nN" else m[1], value)
    value = _TIME.sub(_time, value) if name in _TIMES else re.sub("(?i)^mailto:", "", value)
    notes = ", ".join(note.strip('"') for _, note in _PARAMETER.findall(parameters))
    label = _TIMES.get(name) or _LABELS.get(name, name.capitalize())
    return f"{label}: {value} ({notes})" if notes else f"{label}: {value}"


def _time(match: re.Match[str]) -> str:
    year, month, day, hour, minute, is_utc = match.groups()
    time = f" {hour}:{minute}" if hour else ""
    return f"{year}-{month}-{day}{time}{' UTC' if is_utc else ''}"
