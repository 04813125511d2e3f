"""Sections against markdown-it-py's CommonMark parser, and underlines against docutils.

In each document, every @ becomes a word of its own. A reading maps each word that is in no heading
to the headings above it. On plain documents the readings must be equal. On tangled ones we may miss
a heading, but must not make one up.
"""

import itertools
import random
import re
import unittest

import docutils.core
from docutils import nodes
from markdown_it import MarkdownIt

from contextfilter import Settings, select_passages

WORD = re.compile(r"Word\d+")
COMMONMARK = MarkdownIt("commonmark")


def numbered(template):
    count = itertools.count()
    return re.sub("@", lambda _: f"Word{next(count)}", template)


def passages(text, url, **options):
    settings = Settings(sections=True, dedupe=False, passthrough_chars=0, **options)
    selection = select_passages("absent", [{"url": url, "raw_content": text}], settings)
    return selection.passages + selection.dropped


def our_reading(text, url):
    paths = {
        word: tuple(" ".join(WORD.findall(name)) for name in passage.section)
        for passage in passages(text, url, mode="none")
        for word in WORD.findall(passage.text)
    }
    return paths, {name for path in paths.values() for name in path}


def commonmark_reading(text):
    tokens, lines = COMMONMARK.parse(text), text.split("\n")
    headings = {
        token.map[0]: (int(token.tag[1]), " ".join(WORD.findall(inline.content)))
        for token, inline in itertools.pairwise(tokens)
        if token.type == "heading_open"
    }
    paths, above = {}, []
    for n, line in enumerate(lines):
        if n in headings:
            above = [heading for heading in above if heading[0] < headings[n][0]] + [headings[n]]
        paths |= dict.fromkeys(WORD.findall(line), tuple(name for _, name in above))
    return paths, {name for _, name in headings.values()}


def docutils_reading(text):
    quiet = {"report_level": 5, "halt_level": 5, "doctitle_xform": False, "_disable_config": True}
    tree = docutils.core.publish_doctree(text, settings_overrides=quiet)
    paths, names = dict.fromkeys(WORD.findall(text), ()), set()
    for section in tree.findall(nodes.section):  # outer ones first
        name = " ".join(WORD.findall(section[0].astext()))
        names.add(name)
        for word in set(WORD.findall(section.astext())):
            paths[word] += (name,)
    return paths, names


def document(rng, blocks, gaps):
    chosen = rng.choices(blocks, k=rng.randint(2, 9))
    return "@\n\n" + "".join(block + rng.choice(gaps) for block in chosen) + "\n@\n"


class Peer(unittest.TestCase):
    def readings(self, template):
        text = numbered(template)
        return text, our_reading(text, self.URL), self.read(text)

    def assert_agrees(self, template):
        text, (ours, _), (theirs, names) = self.readings(template)
        body = theirs.keys() - set(" ".join(names).split())
        self.assertEqual(*({word: x.get(word) for word in body} for x in (ours, theirs)), text)

    def assert_none_is_false(self, templates):
        """Report the shortest failures. Also require that most true headings are found."""
        false, found, true = [], 0, 0
        for template in templates:
            _, (_, ours), (_, theirs) = self.readings(template)
            found, true = found + len(ours), true + len(theirs)
            if ours - theirs:
                false.append(template)
        self.assertFalse(sorted(false, key=len)[:5], f"{len(false)} have a false heading")
        self.assertGreater(found, true / 2)


HEADINGS = [
    *("# @", "## @ @", "### @ ###", "###### @", "   ## @", "#\t@", "## @ \\#", "## `@`"),
    *("@\n===", "@ @\n---", "@\n=", "@\n-  ", "@\n@\n====", " @\n  ---"),
]
FENCES = [
    *("```\n# @\n```", "~~~ sh\n# @\n\n@\n---\n~~~", "````md\n```\n# @\n```\n# @\n````"),
    *("```\n~~~\n# @\n```", "~~~\n```\n# @\n~~~~~", "  ```\n# @\n ```", "```\n``` @\n# @\n```"),
    *("```\n    ```\n# @\n```", "~~~ a`b\n# @\n~~~  ", "```\n\n\n## @\n\n```"),
]
OTHERS = [
    *("@ @.", "@\n@", "#@", "####### @", "\\# @", "    # @", "\t# @", "@ # @", "***", "---"),
    *("``` @ ``` @", "``\n@\n``", "@\n***", "@\n= =", "@\n    ---", "- @\n---", "> @\n---"),
    *("<!--\n# @\n-->", "<pre>\n\n# @\n</pre>", "- @\n\n  ```\n  # @\n  ```\n\n@", "| @ |\n|---|"),
]
# Containers, and blocks that are left open or that change what the next line means.
TANGLES = [
    *("```", "~~~", "````", "> ```", "===", "-", "    @", "  @", "- ```\n  # @\n  ```\n@"),
    *("- @\n\n@", "1. @\n\n@", "> @", "> # @", "- # @\n\n@", "<!-- @ -->", "[a]: /@"),
]
# Slips of a writer's, which CommonMark takes at their word. We find the heading that was meant.
SLIPS = [
    "<div>\n# @\n@",  # no blank line after HTML
    "1. ```\n   @\n```\n# @\n@",  # a fence that is closed outside its item
    "  ```\n@\n    ```\n# @\n@",  # or indented too far
]


class Markdown(Peer):
    URL, read = "page.md", staticmethod(commonmark_reading)

    def test_each_block(self):
        for block, end in itertools.product(HEADINGS + FENCES + OTHERS, ["\n", "\r\n"]):
            with self.subTest(block, end=end):
                self.assert_agrees(f"# @\n\n@\n\n{block}\n\n@\n\n## @\n\n@\n".replace("\n", end))

    def test_blocks_that_touch(self):
        for template in [
            "@\n# @\n@",
            "@\n```\n# @\n```\n# @\n@",
            "```\n@\n```\n@\n---\n@",
            "# @\n@\n---\n@",
            "# @\n---\n@",
            "@\n===\n@\n---\n@",
            "# @\n@\n\n```\n# @\n\n@",  # A fence that is left open runs to the end,
            "- ```\n  # @\n# @\n@",  # or to the end of its item.
            "> ```\n> # @\n\n# @\n@",
            "@\n- ```\n  @\n  ```\n@",
            "\t@\n---\n@",
            "[a]: /@\n---\n@",
            "@\n}\n@\n---\n@",
        ]:
            with self.subTest(template):
                self.assert_agrees(template)

    def test_plain_documents(self):
        rng = random.Random(1)
        for _ in range(1000):
            self.assert_agrees(document(rng, HEADINGS + FENCES + OTHERS, ["\n\n", "\n\n\n"]))

    def test_tangled_documents_get_no_false_heading(self):
        rng, blocks = random.Random(2), HEADINGS + FENCES + OTHERS + TANGLES
        self.assert_none_is_false(document(rng, blocks, ["\n", "\n\n"]) for _ in range(2000))

    def test_a_fence_that_fits_a_chunk_is_not_cut(self):
        rng = random.Random(3)
        for _ in range(200):
            text = numbered(document(rng, HEADINGS + FENCES + ["@ @ @ @ @."], ["\n\n"]))
            chunks = [passage.text for passage in passages(text, self.URL, chunk_size=60)]
            for token in COMMONMARK.parse(text):
                if token.type == "fence":
                    code = "\n".join(text.split("\n")[slice(*token.map)]).strip()
                    self.assertTrue(any(code in chunk for chunk in chunks), (code, chunks))

    def test_we_forgive_slips(self):
        for template in SLIPS:
            with self.subTest(template):
                _, (_, ours), (_, theirs) = self.readings(template)
                self.assertEqual((len(ours), len(theirs)), (1, 0))

    def test_a_lone_bold_line_is_a_heading_too(self):
        _, (ours, _), (theirs, _) = self.readings("# @\n\n**@**\n\n@\n\n**@** @\n\n@")
        self.assertEqual((ours["Word5"], theirs["Word5"]), (("Word0", "Word1"), ("Word0",)))


MARKS = "=-~^*+#\"'`._:"
PROSE = [
    *("@ @.", "@\n@", "@\n\n----------\n\n@", "@::\n\n    @\n    -------"),
    *("- @\n- @", "# @", ".. note::\n\n   @", "@\n@\n==========", "@\n=-=-=-=-", "  @\n-------"),
    *("======= =======\n@   @\n======= =======", "+---------+\n| @ |\n+---------+"),
]


def title(style, width=16):
    mark, has_overline = style
    return f"{mark * width}\n" * has_overline + f"@ @\n{mark * width}"


class RestructuredText(Peer):
    URL, read = "page.rst", staticmethod(docutils_reading)

    def test_each_style(self):
        for style in itertools.product(MARKS, [False, True]):
            with self.subTest(style):
                self.assert_agrees(f"@\n\n{title(style)}\n\n@\n\n{title(style)}\n@\n")

    def test_each_block(self):
        for block in [
            *PROSE,
            "@ @\n~~~",
            "@ @\n----",
            "==========\n  @\n==========",
            "@\n~~~~~~   ",
        ]:
            with self.subTest(block):
                self.assert_agrees(f"@\n######\n\n@\n\n{block}\n\n@\n\n@\n######\n\n@\n")

    def test_styles_rank_in_the_order_met(self):
        rng = random.Random(4)
        for _ in range(200):
            styles = rng.sample(list(itertools.product(MARKS, [False, True])), 4)
            blocks, depth = ["@"], -1
            for _ in range(rng.randint(1, 8)):
                depth = rng.randint(0, min(depth + 1, 3))
                blocks += [title(styles[depth], rng.randint(14, 30)), *rng.sample(PROSE, 2), "@"]
            self.assert_agrees("\n\n".join(blocks))
