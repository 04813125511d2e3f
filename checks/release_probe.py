"""What callers stored, and the names that they used. It runs inside each release, and today.

So it may use only what the oldest release has, unless it asks first.
"""

import dataclasses
import inspect
import json
import pickle
from pathlib import Path

import bm25
import contextfilter as cf
import jev_client

PROTOCOLS = 0, 2, 4, 5
ANIMALS = "otter heron owl badger vole marten".split()
FOODS = "fish frogs mice worms roots eggs".split()


def chapter(animal, food):
    walks = "".join(f"On day {n} the {animal} walks {n * 7} yards. " for n in range(40))
    return f"# The {animal}\n\n## Travel\n\n{walks}\n\n## Diet\n\nThe {animal} eats {food}.\n"


PAGES = [
    {"url": f"{animal}.md", "title": f"The {animal}", "raw_content": chapter(animal, food)}
    for animal, food in zip(ANIMALS, FOODS)
]
PAGES += [{**PAGES[0], "url": "mirror.md"}, "水獭吃鱼。Выдры едят рыбу."]
WITH_BLANKS = ["", PAGES[0], {"url": "blank.md", "raw_content": " \n"}, *PAGES[1:], ""]
QUERIES = ["What eats fish?", "badger diet", "水獭", "zebra"]

embedded = []  # each text that `embed` has been given


def vector(text):
    return [*(text.count(word) for word in ["eats", *FOODS]), 0.1]


def embed(texts):
    embedded.extend(texts)
    return list(map(vector, texts))


def clients(url):
    options = {"api_key": "stored-key", "model": "stored-model", "deadline": 300}
    found = {
        "jev": jev_client.JevClient(base_url=url, concurrency=4, **options),
        "embed": jev_client.Embedder(base_url=f"{url}/v1", **options),
    }
    if hasattr(jev_client, "Reranker"):
        found["rerank"] = jev_client.Reranker(url=f"{url}/rerank", **options)
    return found


def settings(url):
    modes = {"jev": "jev", "embed": "embeddings", "rerank": "rerank"}
    found = {
        "keyword": cf.Settings(),
        "limits": cf.Settings(chunk_size=300, chunk_overlap=40, budget=900, max_page_chars=1500),
        "contextual": cf.Settings(mode="contextual"),
        "none": cf.Settings(mode="none"),
        "function": cf.Settings(mode="embeddings", embed=embed),
        **{name: cf.Settings(mode=modes[name], **{name: x}) for name, x in clients(url).items()},
    }
    if hasattr(cf.Settings, "sections"):
        found["sections"] = cf.Settings(mode="contextual", sections=True)
    return found


def filters(url):
    """Return filters as they stand when new, after one query, and after enough to build indexes."""
    found = {}
    for name, chosen in settings(url).items():
        found[name, "new"] = cf.ContextFilter(PAGES, chosen)
        found[name, "blanks"] = cf.ContextFilter(WITH_BLANKS, chosen)
        found[name, "blanks"].select(QUERIES[0])
    for name in "keyword", "sections", "function":
        found[name, "worn"] = cf.ContextFilter(PAGES, settings(url)[name])
        for n in range(100):
            selection = found[name, "worn"].select(f"{QUERIES[n % 4]} day {n} word{n}")
            selection.explain()  # This fills what is made on demand.
    return found


def save(url):
    """Pickle each kind of object, in each protocol."""
    used = settings(url)
    selections = {name: cf.select_passages(QUERIES[0], PAGES, x) for name, x in used.items()}
    kinds = {
        "settings": used,
        "clients": {name: getattr(used[name], name) for name in clients(url)},
        "selections": selections,
        "from_env": {mode: cf.Settings.from_env(mode=mode) for mode in ("jev", "keyword")},
        "filters": filters(url) if cf.__version__ != "0.1.0" else {},  # Its filters held a lock.
    }
    if kinds["filters"]:
        prepared = cf.ContextFilter(PAGES, cf.Settings.from_env(mode="keyword"))
        kinds["nested"] = {"filter": {"kept": [prepared, prepared]}}
    stored = {
        kind: {(name, p): pickle.dumps(x, p) for name, x in objects.items() for p in PROTOCOLS}
        for kind, objects in kinds.items()
    }
    stored["said"] = {name: plain(selection) for name, selection in selections.items()}
    stored["names"] = names()
    stored["source"] = cf.__version__, str(Path(cf.__file__).resolve().parent)
    Path("stored.pickle").write_bytes(pickle.dumps(stored))


def plain(selection):
    return json.loads(json.dumps(dataclasses.asdict(selection)))


def names():
    """Map each public name, and each public member of a class, to its parameters or to None."""
    found = {}
    for module in cf, bm25, jev_client:
        for name in {*module.__all__, *["main"] * (module is cf)}:
            value = getattr(module, name)
            found[f"{module.__name__}.{name}"] = parameters(value)
            members = vars(value) if isinstance(value, type) else []
            for member in [*members, *getattr(value, "__dataclass_fields__", ())]:
                if member == "__call__" or not member.startswith("_"):
                    own = parameters(getattr(value, member, None))
                    found[f"{module.__name__}.{name}.{member}"] = own
            if hasattr(value, "_fields"):
                found[f"{module.__name__}.{name}._fields"] = value._fields
    return found


def parameters(value):
    """Return each parameter's name, whether a position can give it, and whether it is required."""
    try:
        signature = inspect.signature(value)
    except (TypeError, ValueError):  # data, or an exception
        return None
    return [
        (p.name, p.kind <= p.VAR_POSITIONAL, p.default is p.empty)
        for p in signature.parameters.values()
    ]
