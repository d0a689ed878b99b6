"""The files and the stand-in cloud of the manual's walk-through, so that anyone can follow it.

    python -m leap_paper.support_desk            writes the files here, and serves the cloud
    python -m leap_paper.support_desk SHEET      fills in a review sheet, as a person would

The tickets are generated. The cloud is no language model: it looks each ticket up, ignores the
hint, and names a wrong label for a fixed tenth of the tickets.
"""

import csv
import json
import random
import re
import sys
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice, product
from pathlib import Path
from string import ascii_uppercase

from leap_paper.datasets.tickets import tickets

PORT = 8000
# Each file's number of rows, and whether it has the label column.
_FILES = {
    "labelled.csv": (80, True),
    "week1.csv": (400, False),
    "week2.csv": (200, False),
    "checked.csv": (400, True),
    "today.csv": (180, False),
}
# A kind of ticket that fits no label. Only today.csv has it, which makes its rows drift.
_NEW_QUESTION = "Is your shop in {town} open on {day}?"
_TOWNS = ("Leeds", "York", "Bath", "Derby", "Exeter")
_DAYS = ("Sunday", "Boxing Day", "Good Friday", "bank holidays")
_GENERATED = 2000  # enough for all the files, once repeated texts are dropped
_CLOUD_ERROR_RATE = 0.1
_ROW_IN_PROMPT = re.compile(r'^Text: "(.*)"$', re.MULTILINE)  # the last is the row to answer


@cache
def true_topics() -> dict[str, str]:
    """The right label of each ticket, by its text."""
    return {row["text"]: row["topic"] for row in tickets(_GENERATED, mislabelled=0)}


def write_files(folder: Path) -> None:
    """Write the tables, none of which may exist. Two labels of labelled.csv are wrong."""
    numbered = enumerate(true_topics().items(), start=1001)
    rows = (
        {"id": f"T{number}", "text": text, "topic": topic} for number, (text, topic) in numbered
    )
    for name, (row_count, has_labels) in _FILES.items():
        file_rows = list(islice(rows, row_count))
        if name == "labelled.csv":
            first, second = file_rows[20], file_rows[40]
            first["topic"], second["topic"] = second["topic"], first["topic"]
        if name == "today.csv":
            for number, (town, day) in enumerate(product(_TOWNS, _DAYS), start=9001):
                text = _NEW_QUESTION.format(town=town, day=day)
                file_rows.append({"id": f"T{number}", "text": text})
        columns = ["id", "text", "topic"] if has_labels else ["id", "text"]
        with (folder / name).open("x", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(file_rows)


def fill_in(sheet: Path) -> None:
    """Type the right label into each row of a review sheet."""
    with sheet.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    with sheet.open("w", newline="", encoding="utf-8-sig") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(row | {"correct_label": true_topics()[row["text"]]} for row in rows)


def reply_to(prompt: str) -> str:
    """Name the ticket's label: by its letter if the prompt lists it, and else in words."""
    texts = _ROW_IN_PROMPT.findall(prompt)
    topic = true_topics().get(texts[-1]) if texts else None
    if topic is None:
        return "I cannot tell."
    generator = random.Random(texts[-1])
    if generator.random() < _CLOUD_ERROR_RATE:
        topic = generator.choice(sorted(set(true_topics().values()) - {topic}))
    letters = (letter for letter in ascii_uppercase if f"\n{letter}. {topic}\n" in prompt)
    return next(letters, topic)


class _ChatHandler(BaseHTTPRequestHandler):
    """Answers OpenAI's chat completions, and counts a word as a token."""

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        prompt = request["messages"][-1]["content"]
        reply = reply_to(prompt)
        choice = {"message": {"role": "assistant", "content": reply}, "finish_reason": "stop"}
        usage = {"prompt_tokens": len(prompt.split()), "completion_tokens": len(reply.split())}
        body = json.dumps({"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing."""


def cloud_server(port: int = PORT) -> ThreadingHTTPServer:
    """Return the stand-in cloud, bound to loopback. With port 0 it takes any free one."""
    return ThreadingHTTPServer(("127.0.0.1", port), _ChatHandler)


def main() -> None:
    """Fill in the sheet named on the command line, or else write the files and serve the cloud."""
    if len(sys.argv) > 1:
        fill_in(Path(sys.argv[1]))
        return
    if not any(Path(name).exists() for name in _FILES):
        write_files(Path.cwd())
    print(f"The stand-in cloud is at http://127.0.0.1:{PORT}/v1. Ctrl-C stops it.", flush=True)
    cloud_server().serve_forever()


if __name__ == "__main__":
    main()
