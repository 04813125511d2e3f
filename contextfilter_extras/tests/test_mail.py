# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Mails, made here."""

import base64
import unittest
from email.message import EmailMessage

from ..reading import mail
from ..reading.parts import Part
from ..reading.unwrap import unwrap

MOST = 250_000_000


def letter(body="Hello", **options):
    message = EmailMessage()
    message["Subject"], message["From"] = "Café prices", "Büro <office@example.com>"
    message.set_content(body, **options)
    return message


def opened(message):
    return unwrap(".eml", bytes(message), MOST)


class Mail(unittest.TestCase):
    def test_headers_and_body_are_decoded(self):
        for charset, cte in ("utf-8", "base64"), ("latin-1", "quoted-printable"), ("cp850", "8bit"):
            message = letter("£340 " * 30, charset=charset, cte=cte)
            message["Date"] = "Tue, 06 Feb 2024 09:12:00 +0000"
            head = f"Subject: Café prices\nFrom: Büro <office@example.com>\nDate: {message['Date']}"
            text = f"{head}\n\n{'£340 ' * 30}\n"
            self.assertEqual(opened(message), [Part(text, ".txt", "Café prices")])

    def test_raw_utf_8_and_an_odd_sender(self):
        (part,) = opened('\ufeffSubject: é\r\nFrom: "<@\r\n\r\né'.encode())
        self.assertEqual(part.content, 'Subject: é\nFrom: "<@\n\né')

    def test_one_of_the_alternatives(self):
        for markup, suffix in ("<b>Hello</b>", ".html"), (" ", ".txt"):
            message = letter()
            message.add_alternative(markup, subtype="html")
            (part,) = opened(message)
            self.assertEqual((part.suffix, part.content.count("Hello")), (suffix, 1))
            self.assertEqual("&lt;office@" in part.content, suffix == ".html")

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
                self.assertRaises(ValueError, opened, data)
