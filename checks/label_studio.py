"""The round trip through a real Label Studio, which this starts on loopback and stops again.

`make test-label-studio` installs it and runs this. It takes the path of its program.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

import pandas as pd

from stanal.project.classes import ClassProject
from stanal.project.options import Source
from stanal.project.tags import TagProject

EXAMPLES = Path(__file__).parents[1].absolute() / "examples"
QUIET = {
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "FEATURE_FLAGS_OFFLINE": "true",
    "LABEL_STUDIO_ENABLE_LEGACY_API_TOKEN": "true",
}
NAMES = {"from_name": "label", "to_name": "text"}
ROWS = pd.DataFrame(
    [
        ("001", "A superb kettle", "pos"),
        ("002", "An awful kettle", "neg"),
        ("003", '😀 Superb, "quiet" too', ""),
        ("004", "Awful lid\r\nand an awful spout", ""),
        ("005", "=The handle is awful", ""),
        ("006", "Superb value", ""),
        ("007", "Hard to say", ""),
    ],
    columns=["id", "text", "label"],
)
ODD_NAMES = ["$50-$100", "$100-$500", "$text", "R&D <b>", 'a "b", c;d', "é 😀", "=x", "-1", "NA"]
ODD_NAMES += ["010", "10", "1.50", "true", "['a']", '{"a": 1}', "a\\b", "{{idx}}"]
SENTENCES = {
    "🎉 🎉 Hana Kim flew to Oslo .": {"Hana Kim": "PER", "Oslo": "LOC"},
    "Zoë left Köln 👍🏽 for Lima .": {"Zoë": "PER", "Köln": "LOC", "Lima": "LOC"},
    "Nothing happened today .": {},
}


class Server:
    def __init__(self, port: int, key: str) -> None:
        self.url, self.key = f"http://127.0.0.1:{port}/api", key
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def fetch(self, path: str, body: object = None) -> bytes:
        headers = {"Authorization": f"Token {self.key}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        with self.opener.open(
            urllib.request.Request(self.url + path, data, headers), None, 60
        ) as r:
            return r.read()

    def call(self, path: str, body: object = None) -> dict:
        return json.loads(self.fetch(path, body))

    def imported(self, batch: str) -> tuple[int, list[dict]]:
        """A new project with this batch, and its tasks."""
        configuration = Path(batch).with_suffix(".xml").read_text("utf-8")
        project = self.call("/projects", {"title": batch, "label_config": configuration})["id"]
        self.call(f"/projects/{project}/import", json.loads(Path(batch).read_bytes()))
        return project, self.call(f"/tasks?project={project}&fields=all")["tasks"]

    def exports(self, project: int, kinds: list[str]) -> Iterator[Path]:
        for kind in kinds:
            path = Path(f"{project}-{kind}.{'csv' if kind == 'CSV' else 'json'}")
            query = f"exportType={kind}&download_all_tasks=true"  # the unopened ones too
            path.write_bytes(self.fetch(f"/projects/{project}/export?{query}"))
            yield path


@contextmanager
def started(program: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, key = free.getsockname()[1], secrets.token_hex(16)
    data = str(Path("data").absolute())
    options = f"--no-browser --internal-host 127.0.0.1 --port {port} --enable-legacy-api-token"
    account = ["--username", "test@example.org", "--password", key, "--user-token", key]
    with Path("server.log").open("w") as log:
        process = subprocess.Popen(
            [program, "start", *options.split(), "--data-dir", data, *account],
            env=os.environ | QUIET | {"BASE_DATA_DIR": data},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    try:
        server = Server(port, key)
        for _ in range(600):
            with suppress(OSError):
                server.call("/projects")
                break
            assert process.poll() is None, Path("server.log").read_text()
            time.sleep(1)
        yield server
    finally:
        process.kill()
        process.wait()


def select(*arguments: object) -> None:
    command = [sys.executable, "-m", "stanal", "select", "--format=label-studio"]
    subprocess.run([*command, *map(str, arguments)], check=True)


def classes(server: Server) -> None:
    ROWS.to_csv("pool.csv", index=False)
    select("pool.csv", "--classes=pos,neg,mixed", "--batch=5", "--audit=1", "--out=classes.json")
    project, tasks = server.imported("classes.json")
    assert any(task["predictions"] for task in tasks)
    expected = ["pos", "neg", "pos", "neg", "neg", "pos", None]
    for task in tasks:
        label = expected[int(task["data"]["stanal_id"]) - 1]
        result = [{**NAMES, "type": "choices", "value": {"choices": [label]}}] if label else []
        server.call(
            f"/tasks/{task['id']}/annotations", {"result": result, "was_cancelled": not label}
        )
    for export in server.exports(project, ["JSON", "JSON_MIN", "CSV"]):
        labels = ClassProject(Source((Path("pool.csv"),), (export,))).as_written.log
        assert labels.labels.tolist() == expected, export
        assert labels.skipped[-1] == export.stem.endswith("JSON"), export
        print(f"Classes came back from {export}.")


def sets_by_two_coders(server: Server) -> None:
    ROWS[2:6].assign(shop="north").to_csv("sets.csv", index=False)
    select("sets.csv", "--multi-label", "--keep", "--classes=a,b,c", "--out=sets.json")
    project, tasks = server.imported("sets.json")
    second = server.call("/users", {"email": "second@example.org", "username": "second"})["id"]
    ticked = {"003": ["ab", "ba"], "004": ["", ""], "005": ["a", "ac"], "006": ["c"]}
    for task in tasks:
        coders = [{}, {"completed_by": second}]
        for coder, names in zip(coders, ticked[task["data"]["stanal_id"]], strict=False):
            result = [{**NAMES, "type": "choices", "value": {"choices": list(names)}}]
            answer = {"result": result if names else [], **coder}
            server.call(f"/tasks/{task['id']}/annotations", answer)
    for export in server.exports(project, ["JSON", "JSON_MIN", "CSV"]):
        source = Source((Path("sets.csv"),), (export,), multi_label=True, coder_per_file=True)
        labels = ClassProject(source).as_written.log
        assert labels.labels.tolist() == [{"a", "b"}, set(), None, {"c"}], export
        print(f"Sets of classes by two coders came back from {export}.")


def odd_names_and_unopened_tasks(server: Server) -> None:
    rows = pd.DataFrame({"text": [f"Text {n}" for n in range(len(ODD_NAMES) + 3)]})
    rows.to_csv("odd.csv", index_label="id")
    pd.DataFrame({"class": ODD_NAMES}).to_csv("book.csv", index=False)
    for several in (False, True):
        options = ["--codebook=book.csv", "--batch=99", *["--multi-label"] * several]
        select("odd.csv", *options, f"--out=odd-{several}.json")
        project, tasks = server.imported(f"odd-{several}.json")
        offered = server.call(f"/projects/{project}")["parsed_label_config"]["label"]["labels"]
        assert sorted(offered) == sorted(ODD_NAMES), offered
        for task in (each for each in tasks if int(each["data"]["stanal_id"]) < len(ODD_NAMES)):
            value = {"choices": [ODD_NAMES[int(task["data"]["stanal_id"])]]}
            result = [{**NAMES, "type": "choices", "value": value}]
            server.call(f"/tasks/{task['id']}/annotations", {"result": result})
        for export in server.exports(project, ["JSON", "JSON_MIN", "CSV"]):
            source = Source((Path("odd.csv"),), (export,), multi_label=several)
            labels = ClassProject(source).as_written.log.labels.tolist()
            assert labels == [*({n} if several else n for n in ODD_NAMES), *[None] * 3], (
                export,
                labels,
            )
            print(f"Odd names came back from {export}, and unopened tasks did not count.")


def spans(server: Server) -> None:
    Path("pool.txt").write_text("\n".join(SENTENCES), "utf-8")
    seed = EXAMPLES / "sentences_test.conll"
    select("pool.txt", seed, "--model=crf", "--strategy=maxgec-map", "--out=spans.json")
    project, tasks = server.imported("spans.json")
    suggested = [r["value"] for task in tasks for p in task["predictions"] for r in p["result"]]
    assert "Oslo" in [value["text"] for value in suggested]
    for task in tasks:
        text, result = task["data"]["text"], []
        for name, kind in SENTENCES[text].items():
            value = {"start": text.index(name), "end": text.index(name) + len(name), "text": name}
            result.append({**NAMES, "type": "labels", "value": value | {"labels": [kind]}})
        server.call(f"/tasks/{task['id']}/annotations", {"result": result})
    for export in server.exports(project, ["JSON", "JSON_MIN"]):
        tags = TagProject(Source((Path("pool.txt"),), (export,))).as_written.log.labels
        assert list(map(" ".join, tags)) == [
            "O O B-PER I-PER O O B-LOC O",
            "B-PER O B-LOC O O B-LOC O",
            "O O O O",
        ], export
        print(f"Spans came back from {export}.")


if __name__ == "__main__":
    label_studio = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder, chdir(folder), started(label_studio) as running:
        classes(running)
        sets_by_two_coders(running)
        odd_names_and_unopened_tasks(running)
        spans(running)
