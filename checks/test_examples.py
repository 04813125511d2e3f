"""Each example, against the real package that it is for."""

import ast
import asyncio
import importlib
import os
import re
import shutil
import sys
import tempfile
import unittest
from pathlib import Path
from types import ModuleType, SimpleNamespace
from unittest import mock

from gpt_researcher import GPTResearcher
from gpt_researcher.config import Config
from gpt_researcher.context import select
from gpt_researcher.skills import context_manager
from langchain_classic.retrievers import ContextualCompressionRetriever
from langchain_core.documents import Document
from langchain_core.runnables import RunnableLambda

import test_contextfilter as shared
from checks.support import BARE, EXTRAS, MODULES, ROOT, run
from contextfilter import Settings, select_context
from contextfilter_extras import Folder
from examples import gpt_researcher_filter, research_run
from examples.langchain_compressor import ContextFilterCompressor, FolderRetriever
from jev_client import Embedder

PAGES = asyncio.run(research_run.search_examples(""))
FOLDER = str(ROOT / "examples/pages")


class GptResearcher(shared.ServerCase):
    def setUp(self):
        super().setUp()
        # install() then replaces this stand-in, so no other check's copy of theirs is touched.
        self.theirs = mock.AsyncMock(side_effect=select.select_context)
        for module in select, context_manager:
            self.enter(mock.patch.object(module, "select_context", self.theirs))

    def load_chat(self, name, alias):
        """Report chat is in their repository, not their package. This binds the name as it does."""
        chat = sys.modules[name] = ModuleType(name)
        self.addCleanup(sys.modules.pop, name)
        exec(f"from gpt_researcher.context.select import select_context as {alias}", vars(chat))
        return chat

    def test_report_chat_stays_local_whenever_it_was_imported(self):
        os.environ.update(CONTEXT_FILTER="contextual", TYPESAFE_API_KEY=shared.KEY)
        self.assertEqual(select.resolve_context_filter(Config().context_filter), "jev")
        early, renamed = self.load_chat("early", "select_context"), self.load_chat("renamed", "f")
        for _ in range(2):
            gpt_researcher_filter.install()
        late = self.load_chat("late", "select_context")
        report = [{"url": "report", "raw_content": "\n\n".join(p["raw_content"] for p in PAGES)}]
        expected = select_context("gears", report, Settings(mode="contextual"))
        for function in early.select_context, renamed.f, late.select_context:
            self.assertIsNot(function, self.theirs)
            self.assertEqual(asyncio.run(function("gears", report, Config())), expected)

    def test_no_module_of_the_package_keeps_their_function(self):
        real = self.theirs.side_effect
        gpt_researcher_filter.install()
        for name, module in list(sys.modules.items()):
            if name.startswith("gpt_researcher"):
                kept = [key for key, x in vars(module).items() if x is real or x is self.theirs]
                self.assertEqual(kept, [], name)

    def test_embeddings_mode_without_their_embedder_sends_nothing(self):
        self.client(shared.embeddings)
        os.environ.update(CONTEXT_FILTER="embeddings", OPENAI_BASE_URL=self.server.url)
        gpt_researcher_filter.install()
        self.assertIn("hornbeam", asyncio.run(select.select_context("gears", PAGES, Config())))
        self.assertEqual(self.server.requests, [])

    def ask(self, query):
        gpt_researcher_filter.install()
        self.researcher = GPTResearcher(query, verbose=False)
        self.assertIsInstance(self.researcher.context_manager, context_manager.ContextManager)
        return asyncio.run(
            self.researcher.context_manager.get_similar_content_by_query(query, PAGES)
        )

    def test_offline_modes(self):
        for mode in "keyword", "contextual":
            os.environ["CONTEXT_FILTER"] = mode
            context = self.ask("观潮最好的日子")  # Its own tokenizer finds no word here.
            self.assertEqual(context, select_context("观潮最好的日子", PAGES, Settings(mode=mode)))
            self.assertEqual((context.count("Source: "), "八月十八" in context), (1, True))

    def test_jev_and_the_cost_callback(self):
        self.client(lambda request: shared.answer(3 if "hornbeam" in request.json["state"] else 0))
        os.environ["TYPESAFE_BASE_URL"] = self.server.url
        self.assertIn("hornbeam", self.ask("gears"))
        self.assertAlmostEqual(self.researcher.get_costs() * 1e6, len(self.server.requests) * 4.2)

    def test_its_embedder_is_used_and_a_missing_one_falls_back(self):
        def vector(text):
            return [1, 0] if "limpet" in text or text == "Moon" else [0, 1]

        os.environ["CONTEXT_FILTER"] = "embeddings"
        model = SimpleNamespace(
            embed_documents=lambda texts: map(vector, texts), embed_query=vector
        )
        self.assertIn("lunar day", self.ask("Moon"))  # With no key it cannot build one.
        os.environ.update(OPENAI_API_KEY="unused", OPENAI_BASE_URL="http://127.0.0.1:1/v1")
        with mock.patch("gpt_researcher.memory.Memory.get_embeddings", return_value=model):
            for os.environ["CONTEXT_FILTER"] in "embeddings", "hybrid":
                self.assertIn("limpet", self.ask("Moon"))


VALVES = "# Valves\n\n## Limits\n\n| part | limit |\n| --- | --- |\n" + "".join(
    f"| valve{n} | {n} bar |\n" for n in range(200)
)
OIL = "# Oil\n\nUse paraffin."
TONER = "The toner is upstairs."


def embedder(case):
    """Start a server to which ink and toner mean the same, and return its client."""

    def respond(request):
        kinds = ["ink" in text or "toner" in text for text in request.json["input"]]
        rows = [{"index": i, "embedding": [int(x), 1 - x]} for i, x in enumerate(kinds)]
        return 200, {"data": rows}

    return Embedder(model="tiny", base_url=case.enter(shared.Server(respond)).url + "/v1")


class Retriever(shared.Case):
    index = None

    def setUp(self):
        super().setUp()
        home = Path(self.enter(tempfile.TemporaryDirectory()))
        self.folder = home / "manual"
        self.folder.mkdir()
        self.valves = self.write("valves.md", VALVES)
        self.retriever = self.make()

    def make(self, **options):
        settings = Settings(passthrough_chars=0, allow_empty=True, **options)
        index = self.index and self.folder.parent / self.index
        return FolderRetriever(folder=Folder(self.folder, index=index, settings=settings))

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return str(self.folder / name)

    def test_a_row_keeps_its_header_section_link_and_id(self):
        (found,) = self.retriever.invoke("valve100")
        about, header = found.metadata, "| part | limit |"
        self.assertEqual((found.id, about["source"]), (self.valves, self.valves))
        self.assertEqual((about["section"], about["table_header"]), ("Valves > Limits", header))
        line = VALVES.count("\n", 0, about["start_index"]) + 1
        self.assertEqual(about["link"], f"{self.valves}:{line}")
        self.assertTrue(
            (f"{header}\n" + VALVES[about["start_index"] :]).startswith(found.page_content)
        )
        self.assertIn("| valve100 |", found.page_content)

    def test_it_follows_files_and_names_each_copy(self):
        self.assertEqual(self.retriever.invoke("paraffin"), [])
        names = [self.write(f"{name}.md", OIL) for name in "abc"]
        (found,) = self.retriever.invoke("paraffin")
        self.assertEqual([found.id, *(x["id"] for x in found.metadata["also_in"])], names)
        self.assertEqual(found.metadata["also_in"][0]["link"], f"{names[1]}:1")

    def test_options_reach_the_folder(self):
        _, wanted = self.write("a.md", OIL), self.write("b.md", OIL)
        options = {"also": ["paraffin"], "within": ["b.md"]}
        (found,) = self.retriever.invoke("lubricant", **options)
        self.assertEqual((found.id, found.metadata["also_in"]), (wanted, []))
        self.assertEqual(asyncio.run(self.retriever.ainvoke("lubricant", **options)), [found])

    def test_a_title_keeps_its_remarks(self):
        self.write("paged.txt", "A cover.\n\n\f" + "Filler words. " * 80 + "\n\nGrease it.")
        self.assertIn("(page 2)", self.retriever.invoke("grease")[0].metadata["title"])

    def test_a_saved_page_that_is_out_of_date_has_a_remark(self):
        saved = self.folder.parent / "saved.jsonl"
        run(ROOT, *BARE, "contextfilter.py", "--update", self.valves, "--save-pages", saved)
        retriever = FolderRetriever(folder=Folder(saved, settings=Settings()))
        self.assertEqual(retriever.invoke("valve100")[0].metadata["remark"], "")
        self.write("valves.md", OIL)
        about = retriever.invoke("valve100")[0].metadata
        self.assertTrue(about["remark"] and about["remark"] in about["title"])

    def test_hybrid_mode(self):
        toner = self.write("toner.md", TONER)
        self.assertEqual(self.retriever.invoke("spare ink"), [])
        retriever = self.make(mode="hybrid", embed=embedder(self))
        self.assertEqual([found.id for found in retriever.invoke("spare ink")], [toner])


class RetrieverWithIndex(Retriever):
    index = "manual.index"


class Compressor(shared.Case):
    def compress(self, query, *texts, **settings):
        documents = [
            Document(text, id=f"id{n}", metadata={"source": f"https://example.com/{n}"})
            for n, text in enumerate(texts)
        ]
        compressor = ContextFilterCompressor(settings=Settings(**settings))
        return compressor.compress_documents(documents, query)

    def ids(self, found):
        return [[x.id, *(other["id"] for other in x.metadata["also_in"])] for x in found]

    def test_hybrid_mode(self):
        found = self.compress("spare ink", OIL, TONER, mode="hybrid", embed=embedder(self))
        self.assertEqual(self.ids(found), [["id1"]])

    def test_a_row_keeps_its_header_section_link_and_id(self):
        (found,) = self.compress("valve100", OIL, VALVES)
        self.assertEqual((found.id, found.metadata["link"]), ("id1", "https://example.com/1"))
        self.assertEqual(found.metadata["section"], "Valves > Limits")
        self.assertRegex(found.page_content, r"(?s)^\| part \| limit \|.*\| valve100 \|")
        (plain,) = self.compress("valve100", VALVES, sections=False)
        self.assertTrue(VALVES.startswith(plain.page_content, plain.metadata["start_index"]))

    def test_a_copy_is_named_by_the_passage_that_has_its_text(self):
        wax, owls = "# Wax\n\nMelt paraffin.", "Owls hoot."
        found = self.compress("paraffin", OIL, wax, OIL, wax, owls, owls)
        self.assertEqual(sorted(self.ids(found)), [["id0", "id2"], ["id1", "id3"]])

    def test_a_passage_that_was_joined_or_cut_short_still_names_its_copies(self):
        text = "\n\n".join(f"Paraffin grade {n} is thin. " * 30 for n in range(3))
        for budget in None, 300:
            found = self.compress("paraffin", text, text, budget=budget)
            self.assertEqual(self.ids(found), [["id0", "id1"]])

    def test_pages_that_match_only_by_a_banner_are_named(self):
        banner = "The harbour office is closed for the whole of August."
        found = self.compress("harbour", *(f"{banner}\nStory number {n}." for n in range(6)))
        self.assertEqual(self.ids(found), [[f"id{n}" for n in range(6)]])

    def test_its_own_keys_replace_none_of_the_callers(self):
        about = {"link": "a.html#b", "section": 4}
        documents = [Document(OIL, metadata=about)]
        (found,) = ContextFilterCompressor().compress_documents(documents, "paraffin")
        self.assertEqual({key: found.metadata[key] for key in about}, about)


class Others(shared.Case):
    def test_langchain(self):
        documents = [
            Document(page["raw_content"], metadata={"source": page["url"]}) for page in PAGES
        ]
        retriever = ContextualCompressionRetriever(
            base_retriever=RunnableLambda(lambda query: documents),
            base_compressor=ContextFilterCompressor(settings=Settings(mode="contextual")),
        )
        (found,) = retriever.invoke("wooden teeth for the gears")
        self.assertEqual(asyncio.run(retriever.ainvoke("wooden teeth for the gears")), [found])
        (page,) = (page["raw_content"] for page in PAGES if page["url"] == found.metadata["source"])
        self.assertTrue(page.startswith(found.page_content, found.metadata["start_index"]))
        self.assertIn("hornbeam", found.page_content)

    def test_langchain_filters_small_input_and_keeps_an_offset(self):
        text = "Owls hoot. " * 90 + "\n\nOtters eat fish."
        documents = [Document("Herons wade."), Document(text, metadata={"start_index": 500})]
        for compressor in ContextFilterCompressor(), ContextFilterCompressor(settings=Settings()):
            (found,) = compressor.compress_documents(documents, "otters")
            self.assertEqual(found.metadata["start_index"], 500 + text.index("Otters"))

    def test_other_frameworks_documents(self):
        os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "False"
        import haystack
        from llama_index.core import schema

        about = {"file_path": "zoo.txt", "title": "Zoo"}
        node = schema.TextNode(text="otters", metadata=about)
        for page in [
            haystack.Document(content="otters", meta=about),
            haystack.Document(content="otters", meta=about).to_dict(flatten=False),
            schema.Document(text="otters", metadata=about),
            schema.Document(text="otters", metadata=about).model_dump(),
            schema.NodeWithScore(node=node, score=0.5),
            schema.NodeWithScore(node=node, score=0.5).model_dump(),
            (Document("otters", metadata=about), 0.5),
        ]:
            context = select_context("otter", [page], Settings())
            self.assertEqual(context, "Source: zoo.txt\nTitle: Zoo\nContent: otters\n")

    def test_research_then_chat(self):
        queries = ["wooden gears", "hornbeam", "marram grass", "mangroves"]
        prompt = asyncio.run(
            research_run.research("q", queries, research_run.search_examples, research_run.echo)
        )
        self.assertEqual(
            [prompt.count(word) for word in ("hornbeam", "thrives", "limpet")], [1, 1, 0]
        )
        self.assertEqual(re.findall("no source here on: (.*)", prompt), ["mangroves"])
        report = "\n\n".join(page["raw_content"] for page in PAGES)
        gears, shells = asyncio.run(
            research_run.chat(report, ["gears?", "limpets?"], research_run.echo)
        )
        self.assertEqual(
            ["hornbeam" in gears, "hornbeam" in shells, "periwinkles" in gears],
            [True, False, False],
        )


class DocumentedNames(unittest.TestCase):
    def test_no_example_imports_any_other(self):
        ours, seen = [*(Path(name).stem for name in MODULES), EXTRAS], set()
        for path in ROOT.glob("examples/**/*.py"):
            for node in ast.walk(ast.parse(path.read_text("utf-8"))):
                if isinstance(node, ast.Import):  # Any name could then be reached.
                    self.assertFalse({x.name.split(".")[0] for x in node.names} & set(ours), path)
                elif isinstance(node, ast.ImportFrom) and node.module.split(".")[0] in ours:
                    self.assertIn(node.module, ours, path)
                    documented = set(importlib.import_module(node.module).__all__)
                    self.assertLessEqual({x.name for x in node.names}, documented, path)
                    seen.add(node.module)
        self.assertLessEqual({"contextfilter", EXTRAS}, seen)


class Vendored(unittest.TestCase):
    """The examples lie unedited in yourapp/_vendor/, and the loose names lead nowhere."""

    @classmethod
    def setUpClass(cls):
        cls.home = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        vendor = cls.home / "yourapp/_vendor"
        for folder in EXTRAS, "examples":
            shutil.copytree(ROOT / folder, vendor / folder)
        for name in MODULES:
            shutil.copy(ROOT / name, vendor)
            (cls.home / name).write_text("raise ImportError('this is some other module')")
        for package in vendor, vendor.parent:
            (package / "__init__.py").touch()

    def same_in_both(self, *arguments):
        """Run Python here and there, with @ for the examples' package. Return what it printed."""
        loose, vendored = (
            run(home, sys.executable, *(x.replace("@", package) for x in arguments)).stdout
            for home, package in [(ROOT, "examples"), (self.home, "yourapp._vendor.examples")]
        )
        self.assertEqual(vendored, loose)
        return vendored

    def test_the_scripts(self):
        server = self.enterContext(shared.Server(lambda request: (404, "")))
        chat = "--url", server.url, "--model", "tiny"
        for arguments, expected in [
            (["@.research_run"], "Marram"),
            (["@.reword", "shipworm", FOLDER, *chat], "shipworm"),
            (["@.minimal", "tides", f"{FOLDER}/tides.md"], "Moon"),
            (["@.lesson.grid"], "BM25"),
        ]:
            self.assertIn(expected, self.same_in_both(*BARE[1:], "-m", *arguments))

    def test_langchain(self):
        script = f"""if True:
            from @.langchain_compressor import Folder, FolderRetriever
            print(FolderRetriever(folder=Folder({FOLDER!r})).invoke("shipworm"))"""
        self.assertIn("shipworm", self.same_in_both("-c", script))

    def test_gpt_researcher(self):
        script = """if True:
            import asyncio
            from gpt_researcher.config import Config
            from @.gpt_researcher_filter import install, select
            install()
            print(asyncio.run(select.select_context("otter", ["Otters swim."], Config())))"""
        self.assertIn("Otters swim.", self.same_in_both("-c", script))

    def test_the_mcp_server(self):
        script = f"""if True:
            import asyncio, sys
            from mcp import ClientSession, StdioServerParameters, stdio_client
            async def main():
                arguments = ["-m", "@.mcp_server", {FOLDER!r}]
                server = StdioServerParameters(command=sys.executable, args=arguments)
                async with stdio_client(server) as streams, ClientSession(*streams) as session:
                    await session.initialize()
                    print(await session.call_tool("search", dict(question="shipworm")))
            asyncio.run(main())"""
        self.assertIn("tide-mills.md", self.same_in_both("-c", script))
