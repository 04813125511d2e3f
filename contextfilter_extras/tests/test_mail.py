# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Mails, made here."""

import base64
import random
import re
import unittest
from email.message import EmailMessage

from ..reading.mail import message as mail
from ..reading.parts import Part
from ..reading.skipped import Refused
from .outlines import column, section
from .test_html import RandomPage, decode

MOST = 250_000_000


def letter(body="Hello", **options):
    message = EmailMessage()
    message["Subject"], message["From"] = "Café prices", "Büro <office@example.com>"
    message.set_content(body, **options)
    return message


def opened(message):
    return mail.read(bytes(message), MOST)


class Mail(unittest.TestCase):
    def test_headers_and_body_are_decoded(self):
        for charset, cte in ("utf-8", "base64"), ("latin-1", "quoted-printable"), ("cp850", "8bit"):
            message = letter("£340 " * 30, charset=charset, cte=cte)
            message["Date"] = "Tue, 06 Feb 2024 09:12:00 +0000"
            head = f"Subject: Café prices\nFrom: Büro <office@example.com>\nDate: {message['Date']}"
            text = f"{head}\n\n{'£340 ' * 30}\n"
            self.assertEqual(opened(message), [Part(text, "Café prices")])

    def test_raw_utf_8_and_an_odd_sender(self):
        (part,) = opened('\ufeffSubject: é\r\nFrom: "<@\r\n\r\né'.encode())
        self.assertEqual(part.content, 'Subject: é\nFrom: "<@\n\né')

    def test_one_of_the_alternatives(self):
        for markup, body in ("<b>Hi</b>", "Hi"), (" ", "Hello"), ("<img alt=Logo>", "Hello"):
            message = letter()
            message.add_alternative(markup, subtype="html")
            (part,) = opened(message)
            self.assertEqual(part.content.split("<office@example.com>")[1].strip(), body)
            self.assertEqual(part.outline is None, body == "Hello")

    def test_an_alternative_that_cannot_be_decoded_yields_to_another(self):
        message = letter()
        message.add_alternative(b"\xff", "text", "html")
        self.assertIn("Hello", opened(message)[0].content)

    def test_all_recipients_are_read(self):
        many = ", ".join(f"tenant{n}@example.org" for n in range(900))
        head = f"To: {many}\nCc: a@example.org\nBcc: b@example.org"
        self.assertEqual(opened(f"Received: x\n{head}\n\nHi".encode())[0].content, f"{head}\n\nHi")

    def test_a_label_means_its_superset(self):
        for label, codec, text in [
            ("us-ascii", "cp1252", "’€"),
            ("gb2312", "gbk", "喆"),
            ("x-sjis", "cp932", "①"),
            ("ks_c_5601-1987", "cp949", "똠"),
            ("windows-874", "cp874", "ไทย"),
            ("iso885915", "iso8859-15", "€"),
            ("csISO88598I", "iso8859-8", "אב"),
        ]:
            head = f"Subject: =?{label}?B?{base64.b64encode(text.encode(codec)).decode()}?=\n"
            head += f"Content-Type: text/plain; charset={label}\n\n"
            (part,) = opened(head.encode() + text.encode(codec))
            self.assertEqual(part.content, f"Subject: {text}\n\n{text}")

    def test_what_the_standard_adds_to_a_charset(self):
        for label, data, text in [
            (b"ISO-2022-JP", b'\x1b$B-!-j|b!A$"\x1b(B-!', "①㈱髙～あ-!"),
            (b"EUC-JP", b"\xad\xa1\xad\xe2\xf9\xf5\xa4\xa2", "①№﨑あ"),
            (b"GBK", b"\x805", "€5"),
            (b"Big5", b"\xa3\xe15", "€5"),
            (b"windows-1250", b"\x81\x8a", "\x81Š"),
            (b"KOI8-RU", b"\xae", "ў"),
        ]:
            head = b"Subject: =?%s?B?%s?=\n" % (label, base64.b64encode(data))
            (part,) = opened(head + b"Content-Type: text/plain; charset=%s\n\n%s" % (label, data))
            self.assertEqual(part.content, f"Subject: {text}\n\n{text}")
        for data in b"\xa9\xa1", b"\xad", b"\xadA":
            self.assertRaises(
                Refused, opened, b"Content-Type: text/plain; charset=euc-jp\n\n" + data
            )

    def test_comments_and_padding_are_passed_over(self):
        for source in [
            b'Content-Type: (a (b) \\)) text/plain (c; d"); charset=(e)"latin-1" (f)\n\nCaf\xe9',
            b"Content-Transfer-Encoding: (a) Base64 (b)\n\nQ2Fmw6k",
            b"Content-Transfer-Encoding: base64\n\nQw==\r\nYWY=\r\nw6k=\r\n",
            b"Content-Transfer-Encoding: base64\n\nQ2Fmw6k=\n-- \nA list's footer",
            b"Content-Transfer-Encoding: quoted-printable\n\nCa= \t\r\nf=C3=A9= ",
            "Content-Type: multipart/mixed; boundary=b(1) (c)\n\n--b(1)\n\nCafé\n--b(1)--".encode(),
        ]:
            self.assertEqual(opened(source)[0].content, "Café", source)

    def test_brackets_in_a_name_are_no_comment(self):
        for name in '"a (2).txt" (b)', "a (2).txt", "a (2).txt (b)":
            _, file = opened(f"Content-Disposition: attachment (c); filename={name}\n\nx".encode())
            self.assertEqual(file.attachment, "a (2).txt")

    def test_html_is_decoded_by_the_mail_and_else_by_its_meta(self):
        page = "<meta charset=cp850>é"
        self.assertEqual(
            opened(b"Content-Type: text/html\n\n" + page.encode("cp850"))[0].content, "é"
        )
        message = letter()
        message.add_attachment(page, "html", charset="latin-1", filename="a.html")
        self.assertEqual(decode(opened(message)[1].content, "ascii").strip(), page)

    def test_html_keeps_its_quotation_and_footer_but_has_no_anchors(self):
        markup = "<p hidden>a</p><p id=b>b<blockquote>c</blockquote><footer>d</footer>"
        (part,) = opened(letter(markup, subtype="html"))
        self.assertEqual(
            (part.content.split("\n\n")[1:], part.outline.places), (["b", "> c", "d"], ())
        )

    def test_an_invitation_is_read_beside_the_body(self):
        zone = "BEGIN:VTIMEZONE\nDTSTART:16010101T030000\nEND:VTIMEZONE\n"
        event = "BEGIN:VEVENT\nUID:7\nDTSTART:20310417T090000Z\nLOCATION:Boat\n house\\, 2\n"
        event += 'ATTENDEE;CN="A: B";RSVP=TRUE:mailto:a@example.org\nEND:VEVENT'
        message = letter()
        message.add_alternative(zone + event, subtype="calendar")
        lines = (
            "Start: 2031-04-17 09:00 UTC\nLocation: Boathouse, 2\nAttendee: a@example.org (A: B)"
        )
        self.assertEqual(re.split("\n\n+", opened(message)[0].content)[1:], ["Hello", lines])

    def test_a_web_archive(self):
        archive = EmailMessage()
        archive.set_content("<title>T</title><h1>Café</h1>", "html", cte="quoted-printable")
        archive.add_related("p {}", "css")
        (part,) = opened(archive)
        self.assertEqual((part.title, part.content), ("T", "# Café"))

    def test_careless_mails_are_read(self):
        head = "Content-Type: multipart/mixed; boundary=b\n\n"
        self.assertEqual(opened(f"{head}Hi".encode())[0].content, "Hi")
        self.assertRegex(opened(f"{head}--b\n\nHi\n".encode())[0].content, r"^Hi\s+\[.*cut short")
        self.assertEqual(opened("To: é\n\nHi".encode("utf-16"))[0].content, "To: é\n\nHi")

    def test_every_word_comes_out_under_its_own_heading_and_column(self):
        for seed in range(50):
            rng, page, message = random.Random(seed), RandomPage(seed), EmailMessage()
            names = rng.sample(["Subject", "From", "To", "Cc", "Reply-To"], 3)
            for name in names:
                message[name] = f"é{name} <a@example.org>"
            message.set_content("w0")  # the twin, which is left out
            markup = re.sub("<nav>.*?</nav>", "", page.markup)  # A mail has no furniture.
            cte, charset = (
                rng.choice(["base64", "quoted-printable"]),
                rng.choice(["utf-8", "cp850"]),
            )
            message.add_alternative(markup, "html", charset=charset, cte=cte)
            if rng.random() < 0.5:
                message.add_attachment("eel", filename="a.txt")
            part, *files = opened(message)
            with self.subTest(seed):
                self.assertEqual(sorted(re.findall(r"é([\w-]+)", part.content)), sorted(names))
                self.assertEqual(re.findall(r"w\d+", part.content), list(page.sections))
                self.assertEqual({x: section(part, x) for x in page.sections}, page.sections)
                self.assertEqual({x: column(part, x) for x in page.columns}, page.columns)
                self.assertEqual(len(files), len(list(message.iter_attachments())))

    def test_a_body_in_pieces_is_whole(self):
        message = letter("before")
        message.add_attachment(b"x", "image", "png", disposition="inline")
        message.add_attachment("after", disposition="inline")
        text, image = opened(message)
        self.assertRegex(text.content, r"before\s+after")
        self.assertTrue(image.attachment.endswith(".png"))

    def test_flowed_lines_are_joined(self):
        head = b"Content-Type: text/plain; format=flowed%s\n\n"
        (part,) = opened(head % b"" + b"a \nb\n> c \n> d \ne\n-- \nf")
        self.assertEqual(part.content, "a b\n> c d \ne\n-- \nf")
        self.assertEqual(opened(head % b"; delsp=yes" + b"a \nb")[0].content, "ab")

    def test_attachments(self):
        message = letter()
        message.add_attachment(b"\0\xff", "application", "octet-stream", filename="../é\x1b.xlsx")
        message.add_attachment("é", charset="latin-1", filename="notes")
        message.add_attachment(letter("£5", cte="8bit"), filename="Re: v1.2")
        _, book, notes, inner = opened(message)
        self.assertEqual(book, Part(b"\0\xff", attachment="é.xlsx"))
        self.assertEqual(notes, Part("é\n".encode(), attachment="notes.txt"))
        self.assertEqual(inner.attachment, "Re: v1.2.eml")
        self.assertEqual(opened(inner.content), opened(letter("£5")))

    def test_an_encoded_name_and_an_encoded_message(self):
        head = b'Content-Type: message/rfc822; name="=?utf-8?q?=C3=A9?="\n'
        head += b"Content-Transfer-Encoding: base64 \n\n"
        _, inner = opened(head + base64.encodebytes(bytes(letter())))
        self.assertEqual(inner, Part(bytes(letter()), attachment="é.eml"))

    def test_what_cannot_be_read_is_refused(self):
        whole = letter()
        whole.add_attachment("x" * 50, filename="a.txt")
        nested = b"Content-Type: message/rfc822\n\n" * 5000
        many = b"Content-Type: multipart/mixed; boundary=b\n\n" + b"--b\n\n" * 5000 + b"--b--"
        for data in [
            *(b"", b"no headers here", bytes(whole)[:-60], nested, many),
            b"Content-Type: application/pkcs7-mime\n\nx",
            b"Subject: a\n\n-----BEGIN PGP MESSAGE-----\n",
            b"Subject: a\n\n\xff",
            b"Subject: " + b"a" * 9000,
            b'Content-Type: text/plain; a="' + b";" * 900,
            b"Subject: a\n" + b"\n" * mail._MAX_LINES,
            b"Content-Type: text/plain; charset=none\n\nx",
            b"Content-Transfer-Encoding: base64\n\nAAAAA",
        ]:
            with self.subTest(data[:50]):
                self.assertRaises(Refused, opened, data)
