# SPDX-License-Identifier: MIT
# Copyright (c) 2026 The contextfilter authors
"""Web pages."""

from .support import Case, FilesCase, cf, html_text, otter


class Html(Case):
    def test_read_html(self):
        page = cf.read_html("\ufeff<title>Den</title><pre>a\r\nb</pre>", "u")
        self.assertEqual(page, {"url": "u", "title": "Den", "raw_content": "```\na\nb\n```"})
        self.assertEqual(cf.read_html(""), {"url": "", "title": "", "raw_content": ""})
        self.assertRaises(ValueError, cf.read_html, b"<p>a")
        self.assertRaises(ValueError, cf.read_html, "<p>a", None)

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

    def assert_kept(self, *pages):
        self.assert_each(lambda page: "otter" in html_text(page), dict.fromkeys(pages, True))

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

    def test_text_that_looks_like_markdown_makes_no_heading(self):
        text = html_text("<h1>Den</h1><p># reboot<p>a<br>===<p>```<h2>Food</h2>otter")
        self.assertEqual(otter(text, "a.html").section, ("Den", "Food"))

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

    def test_the_header_is_what_the_markup_says_it_is(self):
        def header(top):
            rows = "<tr><td>eel<td>4<td>9" * 20 + "<tr><td>otter<td>4<td>9"
            return otter(html_text(f"<table>{top}{rows}</table>"), "a.html", 80).header

        self.assert_each(
            header,
            {
                "<tr><th>Kind<th colspan=2>Mass<tr><th>Name<th>Low<th>High": (
                    "| Kind | Mass | Mass |\n| Name | Low | High |"
                ),
                "<tr><th rowspan=2>Kind<th colspan=2>Age<tr><th>1<th>5": (
                    "| Kind | Age | Age |\n| Kind | 1 | 5 |"
                ),
                "<tr><th>A<th>B<th>C<tr><td>x<td>1<td>2<tr><th>D<th>E<th>F": "| D | E | F |",
            },
        )


class HtmlFiles(FilesCase):
    def test_html(self):
        page = (
            "<!doctype html><head><title>A &amp;\nB</title><style>p{}</style>"
            "<script>if(a<b)c</script><body><svg><title>icon</title></svg><h2> Otters</h2>"
            "<p>They <b>swim</b>\n  fast.<br>Often.<ul><li>one</li> <li>two</ul>"
            "<table><tr><td>a<td>b</table><pre>x\n  y</pre>R&D"
        )
        text = "## Otters\n\nThey swim fast.\nOften.\n\none\ntwo\n\n"
        text += "| a | b |\n\n```\nx\n  y\n```\n\nR&D"
        self.assertEqual(self.read("a.html", page), [("A & B", text)])
        self.assertEqual(self.read("piped", page), [("A & B", text)])
        self.assertEqual(self.read("a.htm", "</title>plain"), [("a", "plain")])
        self.assertEqual(self.read("a.html", "<p>a<p> Xb<p>&nbsp;c"), [("a", "a\n\nXb\n\n\xa0c")])
        nested = "<svg><svg></svg>hidden</svg>one<p>two"
        self.assertEqual(self.read("a.xhtml", nested), [("a", "one\n\ntwo")])
        headings = "<h1><div></div> <div>One</div></h1><h2></h2>two<h3>Six <b>ten</b>"
        self.assertEqual(self.read("a.html", headings), [("a", "# One\n\ntwo\n\n### Six ten")])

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
            self.assertEqual(self.read("a.html", markup), [("a", text)], markup)
