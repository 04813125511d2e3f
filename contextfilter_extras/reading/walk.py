# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Which files a folder gives, and which it leaves out. Only ignore files are opened."""

from __future__ import annotations

import contextlib
import os
import re
import stat
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

from .globs import Rule, compile_globs, compile_rules, escape, inside, matches, plain
from .options import Options
from .skipped import NAME_IT, Skipped, skipped_for
from .sources import File


class Found(NamedTuple):
    files: list[File]
    skipped: list[Skipped]


def list_files(paths: Iterable[str | os.PathLike[str]], options: Options) -> Found:
    """Return the files to read, and each thing that is passed over unasked.

    The paths keep their order. A folder gives its own files by name, and then its folders.
    A path that is not there raises ValueError.
    """
    found = Found([], [])
    for path in paths:
        try:
            name = os.fsdecode(path)
            status = os.stat(0 if name == "-" else name)
        except TypeError as error:
            raise ValueError(str(error)) from None
        except OSError as error:
            raise ValueError(f"{name}: {error.strerror}") from None
        if name == "-":
            found.files.append(File(name, "", status))
        elif stat.S_ISDIR(status.st_mode):
            _Walk(name, options, found).run()
        elif matches(options.exclude, name, ""):  # A shell's * may have named it.
            found.skipped.append(Skipped(name, "it is excluded"))
        else:
            found.files.append(File(name, os.path.basename(name), status))
    return found


# ---- What a folder leaves out by name ------------------------------------------------------------

_HIDDEN, _PACKAGES = "it is hidden", "it holds installed packages"
# Each cause, and its names in any case, written as in .gitignore. "?" also stands for a space.
_TABLE = {
    "it is a file of secrets": """
        *.env .env.* {,*.}env.{local,dev,development,test,staging,prod,production} {,.}envrc
        {,*[._-]}{credentials,secrets}{,.*,?prod*,?dev}.{json,yaml,yml,toml,ini,properties,xml,csv}
        {,*[._-]}credentials {,.}secrets client_secret*.json master.key rootkey.csv
        {credentials,secrets,passwords,api[-_]keys}.{txt,conf} *passwords.{csv,xlsx} *accessKeys.csv
        {token,accessTokens,msal_token_cache,logins,local.settings}.json
        {,*.,_}{netrc,npmrc,pypirc,pgpass,htpasswd,s3cfg,dockercfg,terraformrc} pgpass.conf
        {,*.}kubeconfig{,.yaml,.yml} rclone.conf wp-config.php {,g}shadow{,-} *.{kdbx,keytab}
        {,.}vault[-_]{token,pass,password}{,.txt} {bitwarden,lastpass,1password}*export*
        *.tfstate{,.*} *.tfvars{,.json} {,.}{zhistory,histfile,Rhistory} ConsoleHost_history.txt
        {,*[._-]}{bash,zsh,ksh,sh,fish,python,irb,psql,mysql,sqlite,repl,rediscli}_history{,.txt,.?}
        !*.{example,sample,template,dist} !{,*[._-]}{example,sample,template}.*
        !*/ private-keys-v1.d/ .{ssh,gnupg,aws,kube}/""",
    "it is a backup": r"""
        *~ \#*# *.{bak,bk,bkp,backup,old,orig,rej,save,autosave,tmp,sw[nop],wbk,xlk,asd} *.*[_-]bak
        *.{bak,orig}[._0-9-]* *.*.{backup,old,save}{,[._-]}[0-9]* *-safeBackup-[0-9]*
        *.{dpkg,ucf}-{old,new,dist} *.{rpm,pac}{save,new,orig} {$RECYCLE.BIN,[#@]recycle}/
        [#~]snapshot/ __MACOSX/""",
    "it is a conflict copy": """
        *.sync-conflict-* *.conflict[0-9] *_conflict-[0-9][0-9][0-9][0-9]* *[0-9]_conflict.*
        *[([]{conflict,conflicted}{,?[0-9]}[])]* *(*{conflicted?copy,case?conflict,SFConflict}*)*
        *(*{conflict,conflit,konflikt,競合}*[0-9]-[0-9][0-9]-[0-9]*)* *(*Konflikt?stehende*)*""",
    "it is a lock file": """
        ~$* .~lock.* *.{lock,lockfile,lck,laccdb} {package,packages,pnpm}[.-]lock.{json,yaml}
        npm-shrinkwrap.json go.sum""",
    "it is a search index": "{searchindex,search[-_]index,search_data,lunr[-_]index}*.{js,json}",
    _PACKAGES: "node_modules/ site-packages/",
    _HIDDEN: ".{git,hg,svn}",  # even if an ignore file takes them back
}

# For each name of an ignore file that counts in a folder, its rules and those of the folders above,
# nearest first. Each has the folder that its paths start from.
_Ignores = dict[str, list[tuple[str, Rule]]]


def _ignores_in(folder: str, above: _Ignores) -> _Ignores:
    """Add a folder's rules. As in ripgrep, .gitignore counts only inside its own repository."""
    if os.path.exists(f"{folder}.git"):
        above = {**above, ".gitignore": _rules_in(folder, ".git/info/exclude")}
    return {name: _rules_in(folder, name) + rules for name, rules in above.items()}


def _rules_in(folder: str, name: str) -> list[tuple[str, Rule]]:
    if not os.path.isfile(folder + name):
        return []
    with open(folder + name, encoding="utf-8-sig", errors="surrogateescape") as file:
        return [(folder, rule) for rule in compile_rules(tuple(file.read().split("\n")))]


def listed_as(name: str) -> str:
    """Return the cause that the table has for a name, or "". A folder's ends in a slash."""
    name = plain(name.removesuffix(".gz")).lower()
    for cause, globs in _GLOBS.items() if _ANY.match(name) else ():
        if next((is_out for pattern, is_out in compile_rules(globs) if pattern.match(name)), False):
            return cause
    return ""


_GLOBS = {cause: tuple(globs.lower().split()) for cause, globs in _TABLE.items()}
_ANY = compile_globs(x for globs in _GLOBS.values() for x in globs if x[0] != "!")  # Few names do.


def _why_unwanted(path: str, name: str, ignores: _Ignores) -> str:
    """Return the cause for leaving out what has this absolute path and last name, or ""."""
    if cause := listed_as(name):
        return cause
    for source, rules in ignores.items():  # Any rule of .ignore comes before those of .gitignore.
        for folder, (pattern, is_out) in rules:
            if pattern.match(plain(path.removeprefix(folder))):
                return f"{source} lists it" if is_out else ""
    return _HIDDEN if name.startswith(".") else ""


# ---- The walk ------------------------------------------------------------------------------------

_ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}  # An environment may have any name.
_SPHINX_SOURCE = re.compile(r"(.*/)?_sources/(.*?)(?:\.rst|\.md)?\.txt")
# A folder's name and path, the rules above it, and the cause if it is only passed through
_Visit = tuple[str, str, _Ignores, str]


class _Walk:
    """One folder that was named. The path of a folder in it ends in a slash."""

    def __init__(self, root: str, options: Options, found: Found) -> None:
        self.root, self.options, self.found = root, options, found
        self.real_root = _real(root)
        self.included = [inside(glob, root) for glob in options.include]
        self.named = compile_globs(map(escape, self.included))  # with no wildcard
        self.files: dict[str, File] = {}  # by their paths
        self.links: list[File] = []
        self.barred: list[str] = []  # the real paths that no link may lead into

    def run(self) -> None:
        ignores: _Ignores = {".ignore": []}
        for parent in list(accumulate(f"{name}/" for name in self.real_root.split("/")))[:-2]:
            with contextlib.suppress(OSError):  # Those above may be someone else's.
                ignores = _ignores_in(parent, ignores)
        waiting = [(self.root, "", ignores, "")]
        while waiting:
            waiting += reversed(list(self.visit(*waiting.pop())))
        barred = tuple(self.barred)
        for link in self.links:
            if _real(link.name).startswith(barred):
                self.skip(self.files.pop(link.path).name, "it is a link to what is left out")
        for file in self.files.values():  # Sphinx keeps a copy of each page's source.
            source = "_sources/" in file.path and _SPHINX_SOURCE.fullmatch(file.path)
            if source and source.expand(r"\1\2.html") in self.files:
                self.skip(file.name, "it is the source of a page that is read")
            else:
                self.found.files.append(file)

    def visit(self, folder: str, prefix: str, ignores: _Ignores, cause: str) -> Iterator[_Visit]:
        """Take a folder's files, and yield the arguments for each folder in it."""
        try:
            ignores = _ignores_in(self.real_root + prefix, ignores)
            with os.scandir(folder) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:  # With its rules unread, we cannot tell what is meant to stay out.
            self.found.skipped.append(skipped_for(error.filename or folder, error))
            entries = {}
        if prefix and entries.keys() & _ENVIRONMENT_MARKS and not self.is_named(prefix):
            cause = _PACKAGES
        if cause and not self.leads_to_named(prefix):
            self.skip(folder, cause, prefix)
            return
        for name, entry in sorted(entries.items()):
            try:
                name += "/" * entry.is_dir(follow_symlinks=False)
                path = prefix + name
                if not self.is_asked_for(path):
                    continue
                why = cause or _why_unwanted(self.real_root + path, name, ignores)
                why = "" if why and self.is_named(path) else why
                if why and not self.leads_to_named(path):
                    self.skip(entry.path, why, path)
                elif name.endswith("/"):
                    yield entry.path, path, ignores, why
                else:
                    self.take(entry, path)
            except OSError as error:
                self.found.skipped.append(skipped_for(entry.path, error))

    def is_asked_for(self, path: str) -> bool:
        include, exclude = self.options.include, self.options.exclude
        if exclude and matches(exclude, path, self.root):
            return False
        forms = {path, path.removesuffix(".gz")}
        return not include or path[-1] == "/" or any(matches(include, x, self.root) for x in forms)

    def is_named(self, path: str) -> bool:
        return bool(self.named.match(plain(path)))

    def leads_to_named(self, path: str) -> bool:
        return path[-1] == "/" and any(
            plain(x).startswith(plain(f"/{path}")) for x in self.included
        )

    def take(self, entry: os.DirEntry[str], path: str) -> None:
        if entry.is_symlink() and not _real(entry.path).startswith(self.real_root):
            self.skip(entry.path, "it is a link that leads out of the folder")
        elif not entry.is_file():  # A link to a folder may loop, and a pipe block.
            self.found.skipped.append(Skipped(entry.path, "it is not a regular file"))
        else:
            self.files[path] = File(entry.path, path, entry.stat(), self.root)
            if entry.is_symlink() and not self.is_named(path):
                self.links.append(self.files[path])

    def skip(self, name: str, cause: str, path: str = "") -> None:
        self.found.skipped.append(Skipped(name, cause, "", *NAME_IT))
        if path and cause != _HIDDEN:  # Mounts and git-annex link to hidden files on purpose.
            self.barred.append(f"{self.real_root}{path.rstrip('/')}/")


def _real(name: str) -> str:
    return os.path.join(os.path.realpath(name), "").replace(os.sep, "/")
