"""The picture in a real browser: its cuts keep what the library keeps, and text stays text.

It needs `chromium` on the PATH.
"""

import http.server
import pickle
import re
import threading
import unittest
import zlib
from dataclasses import replace

from checks.browser import CHROMIUM, Browser
from checks.support import ROOT
from contextfilter import ContextFilter, Settings, read_pages, select_passages
from contextfilter_extras import to_html
from jev_client import JevClient

DOCUMENTS = read_pages(ROOT / "examples/lesson/pages")
BANNER = "Storm warnings for the island are posted here every day.\n\n"
# Plain pages, which get no follow-ups and no joining. Some are copies, and some have a banner.
PAGES = [dict(page) for page in DOCUMENTS[:24]]
PAGES += [{**page, "url": f"mirror/{n}", "title": "Mirror"} for n, page in enumerate(PAGES[8:16])]
PAGES += [{"url": f"site/{n}", "raw_content": f"{BANNER}Notice {n}."} for n in range(6)]
STORM = "What happened to the island in the storm of 1953?"
PLAIN = Settings(chunk_size=400, passthrough_chars=0)

SHOWN = """({
    kept: [...document.querySelectorAll('.row[data-look="kept"]')].map((row) => row.dataset.place),
    stretches: document.querySelectorAll('.stretch[data-look="kept"]').length,
    ...Object.fromEntries(["size", "cut", "setting"].map((id) => [id, byId(id).textContent])),
    count: byId("kept").textContent,
    status: document.querySelector(".status").innerText,
})"""


def places(passages):
    return [f"{p.page_index}:{p.start}" for p in passages]


def chunks_kept(selection):
    return [f"{chunk.page.number}:{chunk.start}" for chunk in selection.decision.kept]


def number(text):
    return int(re.sub(r"\D", "", text))


def fraction(text):
    """Stand in for a model, with one of 20 scores from 0 to 1. So there are ties."""
    return zlib.crc32(text.encode()) % 20 / 20


def logits(query, texts):
    return [8 * fraction(text) - 9 for text in texts]


class Refusing(JevClient):
    """Gives scores without a server, and refuses the chunks about 1953."""

    def score(self, query, texts, **options):
        return [None if "1953" in text else 2.5 * fraction(text) for text in texts]


@unittest.skipUnless(CHROMIUM, "chromium is not on the PATH")
class Picture(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = Browser()
        cls.addClassCleanup(cls.browser.close)

    def open(self, settings=PLAIN, pages=PAGES, query=STORM, also=(), **window):
        selection = select_passages(query, pages, settings, also=also)
        self.browser.open(to_html(selection), **window)
        return selection

    def shown(self):
        return self.browser.run(SHOWN)

    def slide(self, value):
        move = f"slider.value = {value}; slider.dispatchEvent(new Event('input'));"
        return self.browser.run(move + SHOWN)

    def assert_shows(self, shown, selection):
        self.assertCountEqual(shown["kept"], chunks_kept(selection))
        self.assertEqual([number(shown["count"]), shown["stretches"]], [len(shown["kept"])] * 2)

    def assert_slider_agrees(self, settings, pages=PAGES, query=STORM, also=()):
        """Give the library the setting that the page names at each of several stops."""
        self.open(settings, pages, query, also)
        last, seen = int(self.browser.run("slider.max")), set()
        for stop in [*range(0, last, last // 10), last]:
            shown = self.slide(stop)
            if not shown["setting"]:
                self.assertEqual((stop, shown["cut"]), (0, "No threshold"))
                continue
            name, value = shown["setting"].split("=")
            moved = replace(settings, **{name: float(value)})
            with self.subTest(shown["setting"]):
                selection = select_passages(query, pages, moved, also=also)
                self.assert_shows(shown, selection)
                self.assertEqual(number(shown["size"]), len(selection.context))
            seen.add(tuple(shown["kept"]))
        self.assertGreater(len(seen), 2)

    def test_the_slider_keeps_what_keyword_mode_keeps(self):
        reasons = {p.reason for p in select_passages(STORM, PAGES, PLAIN).dropped}
        self.assertLessEqual({"duplicate", "repeated_text"}, reasons)
        self.assert_slider_agrees(PLAIN)
        self.assert_slider_agrees(replace(PLAIN, dedupe=False, keyword_threshold=0.333))

    def test_the_slider_keeps_what_a_model_keeps(self):
        def embed(texts):  # Cosines of exactly 0 must not clear a threshold of 0.
            return [
                [1, 0] if text == STORM else [max(0, fraction(text) - 0.8), 0.1] for text in texts
            ]

        for options in [
            {"mode": "custom", "scorer": logits, "shortlist": 20},
            {"mode": "custom", "scorer": logits, "scorer_threshold": -3, "allow_empty": True},
            {"mode": "embeddings", "embed": embed},
            {"mode": "hybrid", "embed": embed},
            {"mode": "jev", "jev": Refusing(base_url="http://127.0.0.1:1")},
        ]:
            with self.subTest(options["mode"]):
                self.assert_slider_agrees(replace(PLAIN, max_passages=30, **options))
                self.assertIn(
                    f"Mode {options['mode']}", self.browser.run("document.body.innerText")
                )

    def test_the_slider_keeps_what_a_margin_keeps(self):
        for name, settings in [
            ("contextual_margin", replace(PLAIN, mode="contextual", max_passages=99)),
            ("rerank_margin", replace(PLAIN, mode="rerank", rerank=logits, max_passages=99)),
        ]:
            best = self.open(settings, query="storm of 1953").passages[0].score
            for stop in 0, 11, 23, 37:
                shown = self.slide(stop)
                least = float(shown["cut"].split()[1])
                margin = best - (least if settings.rerank else stop / 100 * best) + 1e-9
                moved = replace(settings, **{name: margin})
                with self.subTest(name, stop=stop):
                    self.assert_shows(shown, select_passages("storm of 1953", PAGES, moved))

    def test_top_k_keeps_what_a_limit_without_a_threshold_keeps(self):
        for settings in PLAIN, replace(PLAIN, mode="custom", scorer=logits, scorer_threshold=-2):
            self.open(settings)
            self.browser.run("byId('by-rank').click()")
            for k in 1, 2, 3, 10, 26, 50:
                top = replace(settings, keyword_threshold=0, scorer_threshold=None, max_passages=k)
                with self.subTest(settings.mode, k=k):
                    self.assert_shows(self.slide(k), select_passages(STORM, PAGES, top))

    def test_the_slider_keeps_follow_ups_and_wordings_within_the_budget(self):
        question = "When does the ferry sail, and what does a ticket cost?"
        for budget in None, 2500:
            settings = Settings(chunk_size=200, budget=budget, keyword_threshold=0.2)
            self.assert_slider_agrees(settings, DOCUMENTS, question, ["boat timetable"])
            self.assertGreater(len(self.slide(100)["kept"]), 1)

    def test_a_cut_that_may_differ_from_the_command_says_so(self):
        self.browser.open(to_html(ContextFilter(PAGES, PLAIN).select(STORM, budget=500)))
        self.assertNotIn("budget", self.shown()["status"])
        self.assertIn("over the budget", self.slide(10)["status"])
        self.open(Settings(mode="custom", scorer=logits, scorer_threshold=-1.5), DOCUMENTS)
        self.assertRegex(self.slide(5)["count"], "^About")

    def test_the_captions_of_top_k_speak_of_no_threshold_or_limit(self):
        self.open(replace(PLAIN, max_passages=2))
        self.browser.run("byId('by-rank').click()")
        self.assertIn("k best", self.slide(5)["status"])
        said = self.browser.run("rows.map((row) => row.querySelector('.why span').textContent)")
        self.assertNotRegex(" ".join(said), "threshold|limit")

    def test_a_sentence_finds_its_chunk(self):
        sentence = "The ther-\nmocouple is **never** warm,\nsaid Zoë."
        self.open(pages=[*PAGES, {"url": "last", "raw_content": sentence}])
        visible = "rows.filter((row) => !row.hidden).map((row) => row.dataset.place)"
        self.assertNotIn(f"{len(PAGES)}:0", self.browser.run(visible))
        self.browser.press("Tab")
        self.browser.call("Input.insertText", text="thermocouple is never warm, said zoe")
        self.assertEqual(self.browser.run(visible), [f"{len(PAGES)}:0"])
        self.browser.call("Input.insertText", text=" twice")
        self.assertEqual(self.browser.run(visible), [])
        self.assertRegex(self.browser.run("byId('found').innerText"), r"\b0 of")

    def test_show_more_moves_the_focus_to_the_first_new_row(self):
        self.open()
        first = self.browser.run("byId('more').focus(); rows.findIndex((row) => row.hidden)")
        self.browser.press("Enter")
        self.assertEqual(self.browser.run("rows.indexOf(document.activeElement.parentNode)"), first)

    def test_on_a_phone_no_term_breaks_and_no_title_hides_the_heading_or_the_file(self):
        text = "## Spare parts\n\nthermocouples internationalisation"
        page = {"url": "parts.md", "title": "A very long title " * 9, "raw_content": text}
        for mode in "keyword", "contextual":
            settings = replace(PLAIN, mode=mode, sections=True)
            self.open(settings, [page], "thermocouples internationalisation", width=375)
            found = self.browser.run("""
                rows[0].open = true;
                const fits = (x) => x.getBoundingClientRect().right <= 375;
                const all = (selector) => [...rows[0].querySelectorAll(selector)];
                [
                    all("code").map((code) => code.getClientRects().length),
                    all(".name bdi, .file :first-child").filter(fits).map((x) => x.textContent),
                ]""")
            self.assertEqual((set(found[0]), found[1]), ({1}, ["Spare parts", "parts.md"]))

    def test_what_the_lesson_says_of_the_slider(self):
        self.open(Settings(), DOCUMENTS, "What are the rules for dogs?")
        counts = [len(self.slide(stop)["kept"]) for stop in (100, 29, 28, 27, 1, 0)]
        self.assertEqual(counts, [1, 1, 2, 6, 6, 25])
        self.assertEqual(self.browser.run("rows.findIndex((x) => !x.querySelector('.bar'))"), 6)
        lesson = " ".join((ROOT / "docs/lesson.md").read_text("utf-8").split())
        for claim in "1 down to 0.29, and by 0.27 all 6", "stops at 25", "from k = 7":
            self.assertIn(claim, lesson)

    def test_a_stored_selection_still_moves(self):
        run = select_passages(STORM, PAGES, PLAIN)
        self.browser.open(to_html(pickle.loads(pickle.dumps(run))))
        self.assert_shows(self.shown(), run)
        moved = replace(PLAIN, keyword_threshold=0.8)
        self.assert_shows(self.slide(80), select_passages(STORM, PAGES, moved))

    def test_without_a_ranking_there_is_no_slider(self):
        for pages, mode in (PAGES, "keyword"), (PAGES[:3], "none"), ([], "keyword"):
            run = self.open(replace(PLAIN, mode=mode), pages, "zebra")
            self.assert_shows(self.shown(), run)
            self.assertFalse(self.browser.run("slider.checkVisibility()"))

    def test_a_cut_that_reaches_past_the_last_bar_says_so(self):
        pages = [f"storm {'word ' * (n % 9)}{n}" for n in range(400)]
        self.open(replace(PLAIN, max_passages=1000, keyword_threshold=1), pages)
        self.assertEqual(self.slide(1)["count"], "At least 300 chunks")

    def test_the_line_crosses_just_the_bars_that_clear_it(self):
        for settings in PLAIN, replace(PLAIN, mode="rerank", rerank=logits):
            run = self.open(settings)
            drawn = self.browser.run("""
                byId("more").click();
                rows.map((row) => [
                    parseFloat(row.querySelector(".score").textContent) || null,
                    row.querySelector(".bar")?.getBoundingClientRect().width ?? 0,
                    parseFloat(getComputedStyle(row.querySelector(".track"), "::after").left) + 2,
                ])""")
            for score, width, line in drawn:
                if score is not None and abs(score - run.threshold) > 0.05:
                    self.assertEqual(width > line, score > run.threshold, (score, width, line))

    def test_by_keyboard_alone(self):
        run, press = self.open(), self.browser.press
        press("Tab", "Tab", "ArrowRight", "Tab", "Tab", "Home", "ArrowRight")  # to top k = 2
        self.assertEqual(self.shown()["kept"], places(run.passages[:2]))
        self.browser.run("byId('reset').focus()")
        press("Enter")
        self.assert_shows(self.shown(), run)
        press("Tab", "End")
        self.assertEqual(self.shown()["setting"], "keyword_threshold=1")
        self.assertFalse(self.browser.run("rows[0].querySelector('mark').checkVisibility()"))
        press("Tab", "Enter")
        self.assertTrue(self.browser.run("rows[0].querySelector('mark').checkVisibility()"))

    def test_a_phone_needs_no_sideways_scrolling_and_dark_is_dark(self):
        long = {"url": "x" * 500, "title": "y" * 300, "raw_content": "storm 1953 " + "z" * 300}
        colours = set()
        for scheme, mode in ("light", "keyword"), ("dark", "contextual"):
            self.open(replace(PLAIN, mode=mode), [long, *PAGES], width=320, scheme=scheme)
            top = "slider.getBoundingClientRect().top"
            before = self.browser.run(f"rows.forEach((row) => (row.open = true)); {top}")
            self.slide(1)
            self.assertEqual(self.browser.run(top), before)  # It stays under the finger.
            self.assertLessEqual(self.browser.run("document.documentElement.scrollWidth"), 320)
            colours.add(self.browser.run("getComputedStyle(document.body).backgroundColor"))
        self.assertEqual(len(colours), 2)

    def serve(self):
        """Return the address of a loopback server, and the list of what it is asked for."""
        asked = []

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(self):
                asked.append(self.path)
                self.send_error(404)

            def log_message(self, *arguments):
                pass

        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.server_close)
        self.addCleanup(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}", asked

    def test_text_stays_text_and_nothing_is_fetched(self):
        address, asked = self.serve()
        text = (
            f"storm \"'></title></script></style><!-- $rows &lt; <img src={address}/a "
            "onerror=window.ran=1><script>window.ran=1</script>"
        )
        web = f'{address}/"onfocus="window.ran=1'
        urls = [
            "javascript:window.ran=1",
            " JavaScript:window.ran=1",
            "data:text/html,x",
            text,
            web,
        ]
        pages = [{"url": url, "title": text, "raw_content": f"{text} {url}"} for url in urls]
        self.open(PLAIN, pages, text, [text + " gale"])
        self.slide(1)
        found = self.browser.run("""
            rows.forEach((row) => (row.open = true));
            const all = (selector) => [...document.querySelectorAll(selector)];
            ({
                ran: window.ran ?? 0,
                elements: all("img, script, [onerror], [onfocus]").length,
                links: all("[href]").map((a) => a.getAttribute("href")),
                texts: all("h1, .heading, .text").map((element) => element.textContent),
            })""")
        self.assertEqual((found["ran"], found["elements"], found["links"]), (0, 2, [web]))
        self.assertCountEqual(found["texts"], [text] * 6 + [p["raw_content"] for p in pages])
        # Even markup that did get in could neither run nor fetch.
        ran = self.browser.run(f"""
            document.body.insertAdjacentHTML("beforeend", "<img src={address}/b onerror=ran=1>");
            const image = document.images[0];
            const failed = new Promise((done) => image.addEventListener("error", done));
            Promise.allSettled([failed, fetch("{address}/c")]).then(() => window.ran ?? 0)""")
        self.assertEqual((ran, asked), (0, []))
