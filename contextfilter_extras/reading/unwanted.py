# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What a folder leaves out by name: what our table lists, what is ignored, and what is hidden."""

from __future__ import annotations

import os

from .globs import Rule, compile_rules, plain

HIDDEN, PACKAGES = "it is hidden", "it holds installed packages"
# Each cause, and its names in any case, written as in .gitignore. "?" also stands for a space.
_TABLE = {
    "it is a file of secrets": """
        *.env .env.* *.env.{local,dev,development,test,staging,prod,production} {,.}envrc
        {,*[._-]}credentials{,.json,.csv,.ini,.xml,.yaml,.yml,.toml} *accessKeys.csv rootkey.csv
        {,.}secrets{,.yaml,.yml,.json,.toml,.ini,.properties} client_secret*.json master.key
        {,.,_}{netrc,npmrc,pypirc,pgpass,htpasswd,s3cfg,dockercfg,vault-token} pgpass.conf
        {,*.}kubeconfig{,.yaml,.yml} rclone.conf wp-config.php {,g}shadow{,-} *.{kdbx,keytab}
        *passwords.{csv,xlsx} {bitwarden,lastpass}_export* *.tfstate{,.*} *.tfvars{,.json}
        {,*[._-]}{bash,zsh,ksh,sh,fish,python,psql,mysql,sqlite,node_repl,rediscli}_history{,.txt}
        ConsoleHost_history.txt {,.}{zhistory,histfile,Rhistory}
        !*.{example,sample,template,dist} !{,*[._-]}{example,sample,template}.env
        !*/ private-keys-v1.d/ .{ssh,gnupg,aws,kube}/""",
    "it is a backup": r"""
        *~ \#*# *.{bak,bkp,backup,old,orig,save,tmp,swp,swo,wbk,xlk,asd} *.{bak,orig}[._0-9-]*
        *.{dpkg,ucf}-{old,new,dist} *.rpm{save,new,orig}""",
    "it is a conflict copy": """
        *.sync-conflict-* *(*conflicted?copy*)* *({case?conflict,SFConflict}*)* *.conflict[0-9]
        *_conflict-[0-9][0-9][0-9][0-9][0-9][0-9]* *(*Konflikt?stehende?Kopie*)*""",
    "it is a lock file": "~$* .~lock.* *.{lock,lck,laccdb} package-lock.json pnpm-lock.yaml",
    "it is a search index": "{search{,-,_}index,search_data,lunr[-_]index}*.{js,json}",
    PACKAGES: "node_modules/ site-packages/",
    HIDDEN: ".{git,hg,svn}",  # even if an ignore file takes them back
}

# For each name of an ignore file that counts in a folder, its rules and those of the folders above,
# nearest first. Each has the folder that its paths start from.
Ignores = dict[str, list[tuple[str, Rule]]]


def ignores_in(folder: str, above: Ignores) -> Ignores:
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
    name = plain(name.removesuffix(".gz"))
    for cause, rules in _RULES.items():
        if next((is_out for pattern, is_out in rules if pattern.match(name)), False):
            return cause
    return ""


_RULES = {cause: compile_rules(tuple(x.split()), any_case=True) for cause, x in _TABLE.items()}


def why_unwanted(path: str, name: str, ignores: Ignores) -> str:
    """Return the cause for leaving out what has this absolute path and last name, or ""."""
    if cause := listed_as(name):
        return cause
    for source, rules in ignores.items():  # Any rule of .ignore comes before those of .gitignore.
        for folder, (pattern, is_out) in rules:
            if pattern.match(plain(path.removeprefix(folder))):
                return f"{source} lists it" if is_out else ""
    return HIDDEN if name.startswith(".") else ""
