# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Web pages: their text, what is left out, their outline and their charset."""

import itertools
import random
import re
import unittest

from ..reading.decoding import read_markup, stream_of
from ..reading.html import page as html
from ..reading.skipped import Refused
from .outlines import column, header, place, section, spans


def html_text(markup):
    return html.read(markup).content


class Case(unittest.TestCase):
    def assert_each(self, function, table):
        for given, wanted in table.items():
            with self.subTest(given):
                self.assertEqual(function(given), wanted)

    def assert_kept(self, *pages):
        self.assert_each(lambda page: "otter" in html_text(page), dict.fromkeys(pages, True))


class Text(Case):
    def test_a_page(self):
        part = html.read(
            "\ufeff<!doctype html><head><title>A &amp;\nB</title><style>p{}</style>"
            "<script>if(a<b)c</script><body><svg><title>icon</title></svg><h2> Otters</h2>"
            "<p>They <b>swim</b>\n  fast.<br>Often.<ul><li>one</li> <li>two</ul>"
            "<table><tr><td>a<td>b</table><pre>x\r\n  y</pre>R&D"
        )
        text = "## Otters\n\nThey swim fast.\nOften.\n\none\ntwo\n\n"
        self.assertEqual(part.content, text + "| a | b |\n\n```\nx\n  y\n```\n\nR&D")
        self.assertEqual((part.title, spans(part, "blocks")), ("A & B", ["```\nx\n  y\n```"]))

    def test_careless_markup(self):
        self.assert_each(
            html_text,
            {
                "": "",
                "</title>plain": "plain",
                "<p>a<p> Xb<p>c&nbsp; d": "a\n\nXb\n\nc\xa0 d",
                "<svg><svg></svg>hidden</svg>one<p>two": "one\n\ntwo",
                "<h1><div></div> <div>One</div></h1><h2></h2>two<h3>Six <b>ten</b>": (
                    "# One\n\ntwo\n\n### Six ten"
                ),
                "<a name=x><h2>a <a href=y>b</a></h2>c": "## a b\n\nc",
                "<font><ol><li>a</font><li>b</ol>": "1. a\n2. b",
                "a<![odd]>b<![CDATA[<c>]]>": "ab<c>",
                "<table>a<tr><td>b<td>c</tr>d</table>": "ad\n\n| b | c |",
                "<p># reboot<p>a<br>===<p>```": "\\# reboot\n\na\n\\===\n\n\\```",
            },
        )

    def test_html_keeps_its_meaning(self):
        for markup, text in {
            "10<sup>5</sup> 2<sup>n+1</sup>": "10^5 2^(n+1)",
            "<table><th># of<td><img alt=Yes><td><pre>a</pre>": "| # of | Yes | ``` a ``` |",
            "<p>a<sup>1</p>b": "a^1\n\nb",
            "H<sub>2</sub>O 11<sub>2</sub>": "H2O 11_2",
            "<div class='a note'><h3>Note</h3>a</div>b": "Note\n\na\n\nb",
            "<del>20</del><ins>15</ins> <s>a </s>b": "~~20~~15 ~~a~~ b",
            "<summary>a</summary>b<figcaption>c</figcaption>d": "a\nb\nc\nd",
            "a<center>b</center>c": "a\n\nb\n\nc",
            "<ruby>避<rp>(<rt>ひ<rp>)</rp>難<rt>なん</ruby>所": "避難所",
            "<div><svg><use></div>a<svg><text>no<p>b<svg/>c<a><svg></a>d": "a\n\nbcd",
            "<pre>\n a\n\n```<b>b</b></pre>": "````\n a\n\n```b\n````",
            "<h2>a<br>b<p>c<h3>d</h2>e": "## a b\n\nc\n\n### d\n\ne",
            "<dl><dt>a<dt>b<dd>c<p>d<dl><dt>e<dd>f</dl></dl>g": (
                "a\nb\n: c\n\n  d\n\n  e\n  : f\n\ng"
            ),
            "<dl><dd>a</dl><td>b<td>c": "a\n\nb c",
            "<table><tr><td>a<td><td><p>b<p>c|d</table>": "| a |  | b c\\|d |",
            "<table><caption>t</caption><td rowspan=2>a<td colspan=2>b<td>c<tr><td>d<td>e<td>f": (
                "t\n\n| a | b | b | c |\n| a | d | e | f |"
            ),
            "<table><td>menu<td><h1>a</h1>b<table><td>c<td>d</table></table>": (
                "menu\n\n# a\n\nb\n\n| c | d |"
            ),
        }.items():
            self.assertEqual(html_text(markup), text, markup)

    def test_numbered_lists_keep_their_numbers(self):
        self.assert_each(
            lambda markup: " ".join(html_text(markup).split()),
            {
                "<ol><li>x<li><p>y</ol>z": "1. x 2. y z",
                "<ol start=4><li>x<li value=9>y<li>z</ol>": "4. x 9. y 10. z",
                "<ol><li>w<ol type=a><li>x</ol><ul><li>y</ul><li>z</ol>": "1. w a. x y 2. z",
                "<ol type=I start=13><li>x<li>y</ol>": "XIII. x XIV. y",
                "<ol reversed start=3><li>x<li>y</ol>": "3. x 2. y",
                "<ol><li><pre>x</pre><li></li><li>y</ol>": "1. ``` x ``` 3. y",
            },
        )

    def test_what_is_struck_or_quoted_is_marked(self):
        self.assert_each(
            html_text,
            {
                "<span style='text-decoration: red line-through'>20</span>15": "~~20~~15",
                "<style>b, .c1{text-decoration:line-through}</style><i class=c1>2</i>1": "~~2~~1",
                "<del><p>a <s>b</s><p>c</del><p>d": "~~a b~~\n\n~~c~~\n\nd",
                "<table><tr style=text-decoration:line-through><td>a<td>b": "| ~~a~~ | ~~b~~ |",
                "a<blockquote>b<br>c<blockquote>d</blockquote></blockquote>e": (
                    "a\n\n> b\n> c\n\n> > d\n\ne"
                ),
                "Say <q>no</q>.": "Say “no”.",
            },
        )

    def test_a_formula_is_read_once_and_keeps_its_meaning(self):
        half, power = "<mfrac><mn>1</mn><mn>2</mn></mfrac>", "<msup><mn>10</mn><mn>5</mn></msup>"
        total = "<mrow><mi>a</mi><mo>+</mo><mi>b</mi></mrow>"
        self.assert_each(
            html_text,
            {
                f"<math><mn>2</mn>{half}</math>.": "2 1/2.",
                f"<math><mfrac>{total}<msqrt><mi>c</mi></msqrt></mfrac></math>": "(a+b)/(√(c))",
                f"<span><span><math><semantics>{power}<annotation>x</annotation></semantics>"
                "</math></span><span aria-hidden=true>105</span></span>": "10^5",
                f"Is <span style=display:none><math>{power}</math></span>"
                "<img alt='{\\displaystyle 10^5}' aria-hidden=true>.": "Is 10^5.",
                "Is <script type=math/tex>x^2</script>.": "Is x^2.",
            },
        )

    def test_controls_and_pictures(self):
        self.assert_each(
            html_text,
            {
                "<input type=checkbox checked>a<input type=radio>b": "[x] a [ ] b",
                "a<input value=7><input type=hidden value=8><input type=password value=9>": "a [7]",
                "To <select><option>A<option selected>B<option>C</select> by air.": (
                    "To [B] by air.\n\nA, C"
                ),
                "<h2>Fees<a href=#fees>¶</a></h2>See ¶ 2": "## Fees\n\nSee ¶ 2",
                "<p>Press <img alt=Stop> now<p><img alt='A tap'>": "Press [Stop] now\n\nA tap",
                "<figure><img alt='A tap'><figcaption>A tap, shut</figure>": "A tap, shut",
                "<table><td>Yes<td><svg><title>Yes</title></svg><td><i title=No></i>": (
                    "| Yes | Yes | No |"
                ),
                "<svg><text>In</text><text>Out</text></svg>": "In Out",
            },
        )


class Furniture(Case):
    def test_furniture_goes(self):
        article = "<main><p>Otters eat fish and crabs.</p></main>"
        for markup in [
            "<nav><div><nav>a</nav></div>b</nav>",
            "<header><h2>Site</h2></header>",
            "<footer><table><tr><td>a<td>b</table></footer>",
            "<aside>a</aside>",
            *(f"<div role={x}>a</div>" for x in ("navigation", "banner", "contentinfo", "search")),
            "<div class='left sidebar'>a</div>",
            "<div id=site-footer>a</div>",
            "<dialog>a</dialog>",
            "<ol class=breadcrumb><li>a</ol>",
            "<p hidden>a</p>",
            "<div style='color: red; DISPLAY : none'>a</div>",
            "<span style=visibility:hidden>a</span>",
        ]:
            self.assertEqual(html_text(markup + article + markup), html_text(article), markup)

    def test_what_an_article_or_a_manual_puts_there_stays(self):
        self.assert_kept(
            "<article><header>otter</header></article>",
            "<main><aside>otter</aside></main>",
            "<section><footer>otter</footer></section>",
            "<main>a</main><aside class=footnote>otter</aside>",
            "<main>a</main><aside class='admonition warning'>otter</aside>",
            "<div role=tabpanel hidden>otter</div>",
            "<div class=collapse style=display:none>otter</div>",
            "<div hidden=until-found>otter</div>",
            "<section id=navigation>otter</section>",
            "<aside>otter</aside>",
            "<body class=sidebar hidden>otter</body>",
            "<div hidden><main>otter</main></div>",
            "<header><h1>otter</h1></header><main>a</main>",
            "<nav>never closed<p>otter",
            "<h1>Plans</h1><div><header>otter</header>5 euro</div>",
            "<main><h1>Ship</h1><section class=navigation>otter</section></main>",
            "<div class=banner>otter</div><main>a</main>",
            "<div class=has-sidebar><article><h1>A</h1>otter</article></div><h1>B</h1>",
            "<main><h1>Lunch</h1><ul class=menu><li>otter</ul></main>",
        )

    def test_beside_the_article_with_the_title_an_aside_is_a_sidebar(self):
        page = "<main><article><h1>A</h1>b</article><aside>c</aside></main>"
        self.assertEqual(html_text(page), "# A\n\nb")

    def test_a_hidden_row_cell_or_heading_goes_and_shifts_no_column(self):
        rows = [
            "<th>Plan<th>Price",
            "<td>New<td style=display:none>999<td>7",
            "<td style=visibility:hidden>Pro<td>9",
        ]
        table = f"<table><tr>{'<tr>'.join(rows)}<tr hidden><td>Old<td>5</table>"
        self.assertEqual(html_text(table), "| Plan | Price |\n| New | 7 |\n| Pro | 9 |")
        self.assertEqual(html_text("<h1>Fees</h1><h2 hidden>Old</h2><p>7"), "# Fees\n\n7")

    def test_an_article_is_not_lost_to_the_class_or_style_of_what_holds_it(self):
        self.assert_kept(
            "<div class='layout sidebar'><article><h2>A</h2><p>otter</p></article></div>",
            "<div id=app style=display:none><h2>A</h2><p>otter</p></div>",
            "<div class='content search'><p>An otter eats fish.</div><article>a</article>",
        )

    def test_folded_answers_tab_labels_and_credits_stay(self):
        self.assert_kept(
            "<main>Who eats the fish?<div class=faq-body hidden>otter</div></main>",
            "<main><ul class='nav nav-tabs'><li>otter</ul><div class=tab-pane>Fish.</div></main>",
            "<blockquote>Fish are for eating.<footer>otter</footer></blockquote>",
        )

    def test_in_doubt_it_stays(self):
        self.assert_kept(
            "<h1>Plans</h1><div><h2>Gold</h2><footer>otter</footer></div>",
            "<h1>Pool</h1><p>Welcome.<aside>otter</aside><article><h3>News</h3></article>",
            "<div><div class=navbar><a href=/>Home</a><p>otter</p></div><p>Acme and partners",
            "<div><div class=navbar>Home<div class=clear /></div><p>otter</p></div><p>Acme",
        )

    def test_a_hidden_group_of_rows_goes(self):
        table = "<table><tbody hidden><tr><td>a<td>1<tbody><tr><td>a<td>2</table>"
        self.assertEqual(html_text(table), "| a | 2 |")


class Outline(Case):
    def test_a_value_stays_under_its_column(self):
        self.assert_each(
            lambda rows: html_text(f"<table>{rows}</table>").split("\n")[-1],
            {
                "<tr><td>a<td colspan=2>b<td>c": "| a | b | b | c |",
                "<tr><td>a<td rowspan=2>b<td>c<tr><td>d<td>e": "| d | b | e |",
                "<tr><td>a<td rowspan=2>b<tr><td>c": "| c | b |",
                "<tr><td rowspan=2 colspan=2>a<td>b<tr><td>c": "| a | a | c |",
                "<tr><td rowspan=300>a<td>b" + "<tr><td>c" * 299: "| a | c |",
                "<tr><td rowspan=0>a<td>b<tr><td>c<tr><td>d": "| a | d |",
                "<tbody><tr><td rowspan=5>a<td>b</tbody><tbody><tr><td>c<td>d": "| c | d |",
                "<tr><td rowspan=3>a<td>b<tr><td><pre>1\n2</pre><tr><td>c": "| a | c |",
                "<tr><td rowspan=2>a<td>b<tr><td><pre>1\n2</pre><tr><td>c<td>d": "| c | d |",
                "<tr><td colspan=x>a<td colspan=-3 rowspan=''>b": "| a | b |",
            },
        )

    def test_the_header_is_what_the_markup_says_it_is(self):
        rows = "<tr><td>eel<td>4<td>9" * 20 + "<tr><td>otter<td>4<td>9"
        self.assert_each(
            lambda top: header(html.read(f"<table>{top}{rows}</table>"), "otter"),
            {
                "<tr><th>Kind<th colspan=2>Mass<tr><th>Name<th>Low<th>High": (
                    "| Kind | Mass | Mass |\n| Name | Low | High |"
                ),
                "<tr><th rowspan=2>Kind<th colspan=2>Age<tr><th>1<th>5": (
                    "| Kind | Age | Age |\n| Kind | 1 | 5 |"
                ),
                "<tr><th>A<th>B<th>C<tr><td>x<td>1<td>2<tr><th>D<th>E<th>F": "| D | E | F |",
                "<tr><th>A<th>B<th>C<tr><td>x<td>1<td>2<tr><th>Sum<th>1<th>2": "| A | B | C |",
                "<tr><th>A<th>B<th>C<tr><td colspan=3><h2>Fish</h2>": "| A | B | C |",
                "<thead><tr><td>1<td>2<td>3</thead>": "| 1 | 2 | 3 |",
                "<tr><td><td><h3>Free</h3><td><h3>Team</h3>": "|  | Free | Team |",
                "<tr><td>Kind<td>2023<td>2024": "| Kind | 2023 | 2024 |",
                "<tr><td><b>Size</b><td><b>10</b><td><b>20</b>": "| Size | 10 | 20 |",
                "<tr><td>mink<td>1<td>2": "",
                "<tr><th>Kind<td>big<td>small": "",
            },
        )
        pairs = "<table><tr><td>Name<td>Bob<tr><td>Age<td>42<tr><td>Pet<td>otter</table>"
        self.assertEqual(header(html.read(pairs), "otter"), "")

    def test_sections(self):
        self.assert_each(
            lambda markup: section(html.read(f"<h1>A</h1><h2>B</h2>{markup}"), "otter"),
            {
                "<p class=note>x</p><h2>C</h2>otter": ("A", "C"),
                "<div class=note><h3>Note</h3>x</div>otter": ("A", "B"),
                "<aside><h2>C</h2>x</aside>otter": ("A", "B"),
                "<p># x<p>y<br>===<p>```<h2>C</h2>otter": ("A", "C"),
                "<dl><div><dt>c<dt>d<dd>x<dd>otter</div></dl>": ("A", "B", "c, d"),
                "<dl><dt>c<dd><dl><dt>d<dd>x</dl>otter</dl>": ("A", "B", "c"),
                "<dl><dt>c<dd>x</dl>otter": ("A", "B"),
            },
        )

    def test_a_menu_is_a_line_that_only_points_elsewhere(self):
        self.assert_each(
            lambda markup: spans(html.read(markup), "menus"),
            {
                "<li>2.1. <a href=a>A</a><li><a href=b>B</a> | <a href=c>C</a>": [
                    "2.1. A",
                    "B | C",
                ],
                "<dl><dt><a href=a>A</a><dd><dl><dt>seals, <a href=b>B</a></dl>": ["A", "seals, B"],
                "<a href=a>A</a><br>Words<br><a href=b><div>B</div></a>": ["A", "B"],
                "<li><a href=a>Latte</a> 4<li>Acme<li><a href=mailto:a@b>a@b</a>": [],
                "<p>Thanks, <a href=a>Bob</a><h2><a href=b>B</a></h2><a href=c><p>Never closed": [],
            },
        )

    def test_the_place_is_the_nearest_anchor_above(self):
        self.assert_each(
            lambda markup: place(html.read(f"<p id=top>x</p>{markup}"), "otter"),
            {
                "<section id='é %'><h2>A</h2>otter": "#%C3%A9%20%25",
                "<h2>A<a name=b></a></h2>otter": "#b",
                "<p>otter <span id=b>x</span>": "#top",
                "<p>x <span id=b>x</span><p>otter": "#b",
                "<dl><dt id=b>x<dd>otter": "#b",
                "<table><tr id=a><td>x<td>y<tr id=b><td>otter<td>z<tr id=c><td>z<td>z": "#b",
                "<nav id=b><a id=c>x</a></nav><input name=d>otter": "#top",
                "<p id=b>x<p id=top>otter": "#b",
            },
        )

    def test_every_word_comes_out_under_its_own_heading_and_column(self):
        for seed in range(200):
            page = RandomPage(seed)
            part = html.read(page.markup)
            with self.subTest(seed):
                self.assertEqual(re.findall(r"w\d+", part.content), list(page.sections))
                for word, path in page.sections.items():
                    self.assertEqual(section(part, word), path, word)
                for word, name in page.columns.items():
                    self.assertEqual(column(part, word), name, word)


class RandomPage:
    """Has each word's section and column. Words that are to be left out have neither."""

    LEFT_OUT = "<nav>{}</nav>", "<p hidden>{}</p>", "<script>{}</script>", "<!--{}-->"
    INLINE = "{}", "<b>{}</b>", "<a href=a>{}</a>", "<del>{}</del>", "<x-y>{}</x-y>", "<img alt={}>"
    AROUND = "div", "blockquote", "center", "ul><li", "ol><li", "details", "form"

    def __init__(self, seed):
        self.rng, self.numbers = random.Random(seed), itertools.count()
        self.sections, self.columns = {}, {}
        self.markup = "".join(self.section((), 1) for _ in range(2))

    def word(self, path, is_name=False):
        word = f"w{next(self.numbers)}"
        self.sections[word] = (*path, word) if is_name else path
        return word

    def section(self, path, level):
        name = self.word(path, True)
        markup = f"<h{level}>{name}</h{level}>" + self.blocks((*path, name), 0)
        count = self.rng.randrange(3) if level < 3 else 0
        return markup + "".join(self.section((*path, name), level + 1) for _ in range(count))

    def blocks(self, path, depth):
        kinds = [self.prose, self.code, self.table, self.left_out]
        kinds += [self.wrapper, self.definitions] * (depth < 3)
        return "".join(self.rng.choice(kinds)(path, depth) for _ in range(self.rng.randint(1, 3)))

    def prose(self, path, depth):
        words = (self.rng.choice(self.INLINE).format(self.word(path)) for _ in range(3))
        return "<p>" + " ".join(words) + self.rng.choice(["", "</p>"])

    def code(self, path, depth):
        return f"<pre># {self.word(path)}\n\n{self.word(path)}</pre>"

    def left_out(self, path, depth):
        return self.rng.choice(self.LEFT_OUT).format(f"w{next(self.numbers)}")

    def wrapper(self, path, depth):
        tag = self.rng.choice(self.AROUND)
        return f"<{tag}>{self.blocks(path, depth + 1)}</{tag.partition('>')[0]}>"

    def definitions(self, path, depth):
        markup = "<dl>"
        for _ in range(2):
            term = self.word(path, True)
            inside = (*path, term)
            markup += f"<dt>{term}<dd>{self.word(inside)}{self.blocks(inside, depth + 1)}"
        return markup + "</dl>"

    def table(self, path, depth):
        names = [self.word(path) for _ in range(self.rng.randint(2, 4))]
        markup = "<table><tr><th>" + "<th>".join(names)
        for _ in range(self.rng.randint(1, 3)):
            markup += "<tr>"
            for name in names:
                markup += self.rng.choice(["", "", "<td hidden>w0</td>"]) + "<td>"
                if self.rng.random() < 0.8:
                    word = self.word(path)
                    self.columns[word] = name
                    markup += self.rng.choice(self.INLINE).format(word)
        return markup + "</table>"


class Limits(Case):
    def test_any_depth_gives_its_words(self):
        for unit in "<font>", "<div>", "<dl><dt>a<dd>", "<table><td>", "<ol><li>", "<math><mrow>":
            self.assert_kept(f"{unit * 2000}otter", f"<del>{unit * 2000}otter")
        self.assertEqual(section(html.read("<font>" * 999 + "<h1>A</h1>otter"), "otter"), ("A",))

    def test_refusals(self):
        with self.assertRaisesRegex(Refused, "50,000,000"):
            html.read(f"<table><td colspan=250 rowspan=0>{'x' * 200}" + "<tr><td>a<td>b" * 1100)


def decode(data, encoding):
    return read_markup(stream_of(data), encoding, len(data))


class Charsets(Case):
    def test_a_page_is_decoded_as_it_declares(self):
        for text, codec in {
            "<meta charset=latin1>€ ’": "cp1252",
            "<META content='text/html; charset=GB2312' http-equiv=Content-Type>喆": "gbk",
            "<?xml version='1.0' encoding='Shift_JIS'?>①": "cp932",
            "<meta charset=latin1>水": "utf-8-sig",
            "<p>水": "utf-16",
            "<meta charset=utf-16>水": "utf-8",
            "<!-- <meta charset=utf-8> --><meta name=a content='charset=utf-8'>é": "cp850",
            "<meta charset=punycode>é": "cp850",
        }.items():
            self.assertEqual(decode(text.encode(codec), "cp850"), text)

    def test_a_failure_names_its_cause(self):
        for data, cause in {
            b"<meta charset=utf-8>\xe9": "declares: 'utf-8'",
            b"\xe9": "not UTF-8",
            "<p>An otter eats fish.".encode("utf-16-le"): "not UTF-8",
        }.items():
            self.assertRaisesRegex(Refused, cause, decode, data, "UTF-8")
