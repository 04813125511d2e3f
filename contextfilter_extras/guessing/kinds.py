# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What kind of text a page is, by its name and by its look."""

from __future__ import annotations

import os
import re

_MARKDOWN_FILES = ".md .markdown .mdx .html .htm .xhtml .docx .xlsx".split()  # as we read them
INI_FILES = """.conf .cfg .cnf .ini .env .properties .toml .service .timer .socket .desktop .repo
    .allow .deny""".split()  # There a line in brackets starts a section.
_INDENTED = """.yaml .yml .xml .tf .hcl .sh .bash .zsh .ps1 .bat .py .pyi .rb .pl .php .lua .js .jsx
    .ts .tsx .css .c .h .cc .cpp .cs .go .rs .java .kt .swift .sql .log
    .config .jsonc .json5 .nix .gradle .proto .scala .scss""".split()
CODE_FILES = INI_FILES + _INDENTED
NEVER_UNDERLINED = ".pdf", ".eml"  # There a rule is a table's or a quotation's.

_AROUND_A_PATH = re.compile(r"^\w+://[^/]*|\?.*|(\.(gz|example|sample|dist|orig|j2|\d+)){1,2}$")
_SETTINGS = re.compile(r"(config|rc|(caddy|docker|make)file|tab|sudoers)$|\b(etc|sites-\w+)/")


def suffix_of(url: str) -> str:
    """Return the suffix that says what a page is.

    >>> [suffix_of(url) for url in ["A.md.gz", "https://a.sh", "a.ini.sample", "sshd_config"]]
    ['.md', '', '.ini', '.conf']
    """
    path = _AROUND_A_PATH.sub("", url.lower())
    if "://" in url:  # A server sends what a script prints.
        return os.path.splitext(path.removesuffix(".php"))[1]
    return os.path.splitext(path)[1] or (".conf" if _SETTINGS.search(path) else "")


_ANY_FENCE = re.compile(r"(?s)\n *(```|~~~).*?\n *\1")
_LIKE_A_HEADING = re.compile(
    r"""
    \n(?! \#[ ][a-z./]\S*[ ]\S )    # no command, such as "# mount /mnt"
    (\#{1,6})[ \t] .*[^.\s][ \r]*$  # no sentence
    (?! \n\1\s | \n[\w.-]+[ ]?= )   # and not above more of a comment, or above a setting
    """,
    re.VERBOSE | re.MULTILINE,
)


def is_markdown(text: str, url: str) -> bool:
    """Go by the page's name. If that does not tell, most lines with a # must look like headings.

    Scrapers give Markdown, but few other files are. So a file must also open with a heading, or
    have one of the second level.
    """
    suffix = suffix_of(url)
    if suffix in (*_MARKDOWN_FILES, *CODE_FILES, ".org", ".adoc") or "#" not in text:
        return suffix in _MARKDOWN_FILES
    text = _ANY_FENCE.sub("\n", "\n" + text)
    is_file = "\f" in text or (url and "://" not in url)
    if is_file and not ("\n## " in text or re.match(r"\s*# .*\n\r?\n", text)):
        return False
    return 2 * len(_LIKE_A_HEADING.findall(text)) > text.count("\n#")
