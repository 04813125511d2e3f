"""Read each public source of labelled data, as it lies in a clone of its repository."""

from __future__ import annotations

import csv
import io
import json
import re
import zipfile
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple
from xml.etree import ElementTree

Read = Callable[[str], bytes]  # OWNER/NAME/path -> that file


class Document(NamedTuple):
    title: str
    text: str


class Question(NamedTuple):
    id: str
    query: str
    evidence: list[tuple[Document, int, int]]  # empty if the labellers found no answer
    documents: list[Document]  # those that were judged for it


def squad(path: str) -> Callable[[Read], Iterator[Question]]:
    """Each article is a document, and the first answer is the evidence."""

    def questions(read: Read) -> Iterator[Question]:
        for article in json.loads(read(path))["data"]:
            texts = [paragraph["context"] for paragraph in article["paragraphs"]]
            title = article.get("title") or texts[0].strip().partition("\n")[0]
            document, spans = _joined(title.replace("_", " "), texts, "\n\n")
            for paragraph, (offset, _) in zip(article["paragraphs"], spans):
                for qa in paragraph["qas"]:
                    for answer in qa["answers"][:1]:
                        # Some offsets are a character or two out, so look from just before.
                        text = str(answer["text"])
                        start = document.text.find(
                            text, offset + max(0, answer["answer_start"] - 2)
                        )
                        evidence = [(document, start, start + len(text))]
                        if text and start >= 0 and qa["question"].strip():
                            yield Question(str(qa["id"]), qa["question"], evidence, [document])

    return questions


def policyqa(read: Read) -> Iterator[Question]:
    """A policy answers one question in many places, each of which is listed on its own."""
    merged: dict[tuple[str, Document], Question] = {}
    for question in squad("wasiahmad/PolicyQA/data/test.json")(read):
        first = merged.setdefault((question.query, question.documents[0]), question)
        first.evidence.extend(span for span in question.evidence if span not in first.evidence)
    return iter(merged.values())


def wice(read: Read) -> Iterator[Question]:
    """The evidence is the first set of sentences that the labellers found to support the claim."""
    for claim in _json_lines(read, "ryokamoi/wice/data/entailment_retrieval/claim", "dev", "test"):
        lines = [re.sub(r"^\(meta data\) [A-Z ]+: ", "", line) for line in claim["evidence"]]
        document, spans = _joined(lines[0], lines, "\n")
        found = [] if claim["label"] == "not_supported" else claim["supporting_sentences"][0]
        evidence = [(document, spans[n][0], spans[n][1]) for n in found if lines[n]]
        yield Question(claim["meta"]["id"], claim["claim"], evidence, [document])


def qmsum(read: Read) -> Iterator[Question]:
    meetings = _json_lines(read, "Yale-LILY/QMSum/data/ALL/jsonl", "val", "test")
    for number, meeting in enumerate(meetings):
        turns = [f"{turn['speaker']}: {turn['content']}" for turn in meeting["meeting_transcripts"]]
        document, spans = _joined(f"Meeting {number}", turns, "\n\n")
        for n, asked in enumerate(meeting["specific_query_list"]):
            ranges = [
                spans[int(first) : int(last) + 1] for first, last in asked["relevant_text_span"]
            ]
            evidence = [(document, turns[0][0], turns[-1][1]) for turns in ranges if turns]
            yield Question(f"{number}-{n}", asked["query"], evidence, [document])


def qasper(read: Read) -> Iterator[Question]:
    """The evidence is the first labeller's paragraphs. Questions on a figure are left out."""
    folder = "d-german/mcp-recursive-context/qasper-dataset"
    for asked in json.loads(read(f"{folder}/questions_validation.json")):
        text = read(f"{folder}/papers/validation/{asked['paper_id']}.txt").decode()
        document, answer = Document(asked["paper_title"], text), asked["answers"][0]
        evidence = _located(document, answer["evidence"])
        if evidence or answer["unanswerable"]:
            yield Question(asked["question_id"], asked["question"], evidence, [document])


def liveqa_med(read: Read) -> Iterator[Question]:
    """Each graded answer is a document. Those graded 3 or 4 of 4 are the evidence."""
    packed = read("abachaa/MedQuAD/QA-TestSet-LiveQA-Med-Qrels-2479-Answers.zip")
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        names = sorted(name for name in archive.namelist() if re.match("QA.*/All", name))
        answers, grades = (archive.read(name).decode(errors="replace") for name in names)
    documents = {}
    for row in csv.DictReader(io.StringIO(answers)):
        asks, _, text = row["Answer"].partition("\nAnswer: ")
        title = re.split(r" \(Also called|\n", asks.removeprefix("Question: "))[0]
        documents[row["AnswerID"]] = Document(title, f"{title}\n{text.strip()}")
    graded = [line.split() for line in grades.splitlines() if line.strip()]
    folder = "abachaa/LiveQA_MedicalTask_TREC2017/TestDataset"
    root = ElementTree.fromstring(
        read(f"{folder}/TREC-2017-LiveQA-Medical-Test-Questions-w-summaries.xml")
    )
    for element in root:
        name, query = element.attrib["qid"], (element.findtext("NLM-Summary") or "").strip()
        own = {documents[a]: grade for n, grade, a in graded if f"TQ{n}" == name and a in documents}
        evidence = [(d, 0, len(d.text)) for d, grade in own.items() if grade[0] in "34"]
        if own and query:
            yield Question(name, query, evidence, list(own))


def trials(read: Read) -> Iterator[Question]:
    """Evidence Inference's pilot run: a long question from a template, on one trial report."""
    folder = "jayded/evidence-inference/annotations"
    prompts, labels = (
        list(
            csv.DictReader(
                io.StringIO(read(f"{folder}/additional_files/{name}_pilot_run.csv").decode())
            )
        )
        for name in ("prompts", "annotations")
    )
    for prompt in prompts:
        text = read(f"{folder}/txt_files/PMC{prompt['PMCID']}.txt").decode()
        document = Document(text.removeprefix("TITLE:").strip().partition("\n")[0], text)
        own = [row for row in labels if row["PromptID"] == prompt["PromptID"]]
        quotes = [row["Annotations"] for row in own if row["Valid Reasoning"] == "True"]
        query = "With respect to {Outcome}, what is the reported difference between patients "
        query += "receiving {Intervention} and those receiving {Comparator}?"
        if evidence := _located(document, quotes):
            yield Question(prompt["PromptID"], query.format(**prompt), evidence, [document])


def _json_lines(read: Read, folder: str, *names: str) -> list[Any]:
    return [
        json.loads(line) for name in names for line in read(f"{folder}/{name}.jsonl").splitlines()
    ]


def _joined(title: str, parts: list[str], gap: str) -> tuple[Document, list[tuple[int, int]]]:
    """Return the parts as one document, and where each lies in it."""
    starts = accumulate((len(part) + len(gap) for part in parts), initial=0)
    spans = [(start, start + len(part)) for start, part in zip(starts, parts)]
    return Document(title, gap.join(parts)), spans


def _located(document: Document, quotes: list[str]) -> list[tuple[Document, int, int]]:
    found = ((document.text.find(quote), len(quote)) for quote in map(str.strip, quotes) if quote)
    return [(document, start, start + size) for start, size in dict.fromkeys(found) if start >= 0]
