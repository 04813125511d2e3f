# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""What a folder holds that is not for the context: keys, links and installed packages."""

import base64
import gzip
import json
import os
import random
import re
import textwrap
import unittest
from email.message import EmailMessage

from ..folder.api import Folder
from .support import LOG, FilesCase, cf

RANDOM = random.Random(0).randbytes(200)
SECRET = base64.b64encode(RANDOM).decode()
HEX = "\n ".join(textwrap.wrap(RANDOM.hex().upper(), 60))
BODY = "\n".join(textwrap.wrap(SECRET, 64))


def armoured(label="PRIVATE KEY", fields=""):
    return f"-----BEGIN {label}-----\n{fields}{BODY}\n-----END {label}-----\n"


def shows(secret, text):
    return any(secret[i : i + 8] in text for i in range(len(secret) - 7))


class Keys(FilesCase):
    def test_a_keys_own_file_is_skipped_with_a_note_unless_named(self):
        keys = [armoured(f"{kind}PRIVATE KEY") for kind in ("", "RSA ", "OPENSSH ", "ENCRYPTED ")]
        keys += [
            armoured("EC PRIVATE KEY", f"Proc-Type: 4,ENCRYPTED\nDEK-Info: AES,{'A' * 32}\n\n"),
            armoured("PGP PRIVATE KEY BLOCK", "Version: 2\nComment: by Ann\n\n"),
            armoured("OpenVPN Static key V1"),
            armoured("SSH2 ENCRYPTED PRIVATE KEY", 'Comment: "a"\n').replace("-----B", "---- B"),
            f"PuTTY-User-Key-File-3: ssh-rsa\nPrivate-Lines: 5\n{BODY}\nPrivate-MAC: 00\n",
            f"untrusted comment: minisign encrypted secret key\n{SECRET}\n",
            f"# created: today\nAGE-SECRET-KEY-1{'Q' * 58}\n",
            "\ufeff" + armoured().replace("\n", "\r\n"),
            base64.encodebytes(armoured().encode()).decode(),
        ]
        for key in keys:
            with self.subTest(key[:40]), self.assertLogs(LOG, "WARNING") as logs:
                path = self.file("notes.txt", key)
                self.file("copy.gz", gzip.compress(key.encode()))
                self.assertEqual(self.contents(self.folder), [])
                self.assertRegex(logs.output[0], "2 files.*private key")
                self.assertEqual(self.contents(path)[0].split(), key.lstrip("\ufeff").split())

    def test_a_key_inside_a_text_goes_and_the_rest_stays_in_its_place(self):
        key, encoded = armoured(), base64.b64encode((armoured("CERTIFICATE") + armoured()).encode())
        forms = {
            "a.md": textwrap.indent(key, "> "),
            "a.yaml": textwrap.indent(key, "    "),
            "a.py": repr(key),
            "a.java": " +\n".join(f'"{line}\\n"' for line in key.splitlines()),
            "a.sh": key.replace("\n", " "),
            "cut.txt": key.partition("-----END")[0].rsplit("\n", 2)[0],
            "wg0.conf": f"PrivateKey = {SECRET[:43]}=",
            "jwk.txt": json.dumps({"kty": "EC", "d": re.sub(r"\W", "_", SECRET)}),
            "a.xml": f"<RSAKeyValue><D>{SECRET}</D></RSAKeyValue>",
            "jwk.js": json.dumps(
                json.dumps({"kty": "oct", "k": SECRET[:22]}, separators=(",", " : "))
            ),
            "gpg.txt": f"Key: (private-key (ecc (curve Ed25519)(q #40AB#)(d\n #{HEX}#)))",
            "gpg.key": f'(protected-private-key (rsa (protected s2k ((sha1 #0A# "9")#0B#)#{HEX}#)',
            "secret.yaml": f"tls.key: {encoded.decode()}",
            "dump.txt": f"Private-Key: (256 bit)\npriv:\n    {RANDOM.hex(':')}",
        }
        for name, form in forms.items():
            with self.subTest(name), self.assertLogs(LOG, "WARNING"):
                text = f"Before.\n{form}\nAfter."
                self.file(name, text)
                (read,) = self.contents(self.folder, include=name)
                self.assertRegex(read, r"(?s)^Before\..*\nAfter\.$")
                self.assertEqual((len(read), read.count("\n")), (len(text), text.count("\n")))
                for secret in SECRET, encoded.decode(), RANDOM.hex(":"), HEX:
                    self.assertFalse(shows(secret, read), read)

    def test_a_key_stays_out_whatever_stands_before_its_lines(self):
        wrapped = base64.encodebytes(json.dumps({"id": 1, "key": armoured()}).encode()).decode()
        for name, form in {
            "a.log": "2031-04-17T09:00:00Z web-1 | {}\nA heron came by.\n",
            "a.py": "    b'{}\\n'\n",
            "a.cs": 'text.AppendLine("{}");\n',
            "a.csv": "7,info,{},stdout\n",
            "a.jsonl": '{{"log": "{}", "stream": "stdout"}}\n',
        }.items():
            for key, secret in (armoured(), SECRET), (wrapped, wrapped[:-30]):
                with self.subTest(name, key=key[:9]):
                    self.file(name, "".join(map(form.format, [*key.splitlines(), "After."])))
                    read = "\n".join(self.contents(self.folder, include=name))
                    self.assertEqual((shows(secret, read), "After." in read), (False, True), read)

    def test_a_key_stays_out_in_base64_and_its_neighbours_stay_in(self):
        jwk = json.dumps({"kty": "EC", "d": re.sub(r"\W", "_", SECRET)})
        keys = [f"{' ' * n}{armoured()}".encode() for n in range(3)]
        keys += [jwk.encode(), base64.b64encode(keys[0]), b"openssh-key-v1\0" + RANDOM]
        keys += [bytes.fromhex(x) + RANDOM for x in ("308204be020100300d", "30770201010420")]
        keys += [bytes.fromhex(x) + RANDOM for x in ("945804729a0b0116", "95039804729a0b0101")]
        public = base64.b64encode(armoured("CERTIFICATE").replace("z", "y").encode()).decode()
        for key in keys:
            encoded = base64.b64encode(key).decode()
            self.file("a.yaml", f"before: {public}\nKEY={encoded}\nafter: {public}")
            (read,) = self.contents(self.folder)
            self.assertEqual(read.count(public), 2)
            self.assertFalse(shows(encoded, read.replace(public, "")))

    def test_no_format_lets_a_key_through_to_the_context_or_to_saved_pages(self):
        key, mail = armoured(), EmailMessage()
        mail.set_content(f"The otter key:\n{key}", cte="base64")
        mail.add_attachment(gzip.compress(key.encode()), "application", "gzip", filename="k.gz")
        self.file("in/a.eml", bytes(mail))
        self.file("in/b.json", json.dumps({"user": "otter", "key": key, "as": key.split("\n")}))
        table = f"<table><tr><th>{key}<th>b<tr><td>otter<td>c</table>"
        self.file("in/c.html", f"<title>{key}</title><h1>{key}</h1>{table}<pre>{key}</pre>")
        self.file("in/d.html", f"<title>{key}</title><p>otter")
        saved = self.folder / "saved.jsonl"
        out = self.main("otter", self.folder / "in", "--json", "--save-pages", saved)[1]
        self.assertEqual(len(cf.read_pages(saved)), 4)
        self.assertFalse(shows(SECRET, out + saved.read_text("utf-8")))
        self.assertEqual(len(cf.read_pages(self.folder / "in/a.eml")), 1)

    def test_what_only_looks_like_a_key_is_read_as_it_is(self):
        for text in [
            "It runs from -----BEGIN RSA PRIVATE KEY----- to -----END RSA PRIVATE KEY-----.",
            "-----BEGIN PRIVATE KEY-----\n(paste it here)\n-----END PRIVATE KEY-----\nRestart.",
            "```\n-----BEGIN OPENSSH PRIVATE KEY-----\nb3BlbnNz...\n```\nRotate it each year.",
            armoured("CERTIFICATE") + armoured("PUBLIC KEY") + "Never send the PRIVATE KEY.",
            f"It opens with -----BEGIN PRIVATE KEY-----, and its checksum is {RANDOM[:32].hex()}.",
            "PrivateKey = <the client's key>",
        ]:
            self.file("runbook.md", text)
            self.assertEqual(self.contents(self.folder), [text])


class Folders(FilesCase):
    @unittest.skipUnless(os.name == "posix", "needs links")
    def test_a_link_is_read_only_if_it_stays_inside(self):
        self.file("docs/a.txt", "otter"), self.file("docs-private/pay.txt", "salary")
        for link, target in {
            "docs/b.txt": "a.txt",
            "docs/c.txt": "../docs-private/pay.txt",
            "docs/d.txt": "c.txt",
            "docs/e": "../docs-private",
            "docs/f.txt": "e/pay.txt",
            "docs/loop": "loop",
            "current": "docs",
        }.items():
            (self.folder / link).symlink_to(target)
        for root in "docs", "current":
            with self.assertLogs(LOG, "WARNING") as logs:
                self.assertEqual(self.contents(self.folder / root), ["otter", "otter"])
            self.assertRegex(logs.output[0], "4 files.*out of the folder")
        self.assertEqual(self.contents(self.folder / "docs/c.txt"), ["salary"])

    def test_installed_packages_get_one_note_for_each_folder(self):
        for name in (
            "web/node_modules/a/x",
            "web/node_modules/b/x",
            "py/pyvenv.cfg",
            "c/conda-meta/x",
        ):
            self.file(name, "package")
        self.file("venv/guide.md", "otter")
        self.assertEqual(self.contents(self.folder), ["otter"])
        self.assertEqual(len(Folder(self.folder).skipped()), 3)
        named = self.folder / "web/node_modules", self.folder / "py"
        self.assertEqual(self.contents(*named), ["package"] * 3)
