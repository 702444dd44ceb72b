"""As much of a W&B server as the real client needs, on loopback; and a reader of offline records."""

import gzip
import json
import re
import struct
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from wandb.proto.wandb_internal_pb2 import Record


class StandIn(ThreadingHTTPServer):
    """It keeps every row that it is sent, wherever the client says that it belongs."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.runs, self.history, self.summaries = {}, defaultdict(list), defaultdict(dict)
        self.uploads, self.views, self.unknown, self.deleted = {}, {}, [], set()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def bucket(self, name):
        history = self.history[name]
        return {
            "id": name,
            "name": name,
            "displayName": self.runs[name].get("displayName"),
            "config": self.runs[name].get("config", "{}"),
            "summaryMetrics": json.dumps(self.summaries[name]),
            "historyLineCount": len(history),
            "historyTail": json.dumps([json.dumps(row) for row in history[-1:]]),
            "eventsLineCount": 0,
            "eventsTail": "[]",
            "logLineCount": 0,
            "tags": self.runs[name].get("tags", []),
            "wandbConfig": '{"t": {}}',
            "project": {
                "id": "p",
                "name": self.runs[name].get("project"),
                "entity": {"id": "e", "name": "lab"},
            },
        }

    def answer(self, operation, given):
        match operation:
            case "UpsertBucket":
                name = given.get("name") or given["id"]
                self.runs.setdefault(name, {}).update({key: value for key, value in given.items() if value})
                return {"upsertBucket": {"bucket": self.bucket(name), "inserted": True}}
            case "RunResumeStatus":
                bucket = self.bucket(given["name"]) if given["name"] in self.runs else None
                return {
                    "model": {
                        "id": "p",
                        "name": given["project"],
                        "entity": {"id": "e", "name": "lab"},
                        "bucket": bucket,
                    }
                }
            case "CreateRunFiles":
                files = [
                    {"name": name, "uploadUrl": f"{self.url}/up/{given['run']}/{name}"}
                    for name in given["files"]
                ]
                return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": files}}
            case "CreateArtifact":
                sequence = {"latestArtifact": None}
                return {
                    "createArtifact": {
                        "artifact": {"id": "a", "state": "COMMITTED", "artifactSequence": sequence}
                    }
                }
            case "UpsertView2":
                view = {
                    "id": given.get("id", f"view{len(self.views)}"),
                    "name": given["name"],
                    "updatedAt": "2000-01-01",
                }
                self.views[view["id"]] = given | view
                return {"upsertView": {"view": view, "inserted": True}}
            case "View":
                edges = [{"node": view} for view in self.views.values() if view["name"] == given["viewName"]]
                return {"project": {"allViews": {"edges": edges}}}
        self.unknown.append(operation)
        viewer = {"id": "u", "entity": "lab", "username": "tester", "flags": "{}", "teams": {"edges": []}}
        return {"viewer": viewer, "serverInfo": {"features": []}, "project": {"artifact": None}}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = json.loads(gzip.decompress(body) if self.headers.get("Content-Encoding") == "gzip" else body)
        if self.path == "/graphql":
            operation = re.search(r"(?:query|mutation)\s*(\w*)", body["query"])[1]
            if operation == "UpsertBucket" and (name := body["variables"].get("name")) in self.server.deleted:
                message = f"run {name} was previously created and deleted; try a new run name"
                return self.reply({"errors": [{"message": message}]}, 409)
            return self.reply({"data": self.server.answer(operation, body.get("variables") or {})})
        run, files = self.path.split("/")[-2], body.get("files", {})
        self.server.history[run] += map(json.loads, files.get("wandb-history.jsonl", {}).get("content", []))
        for line in files.get("wandb-summary.json", {}).get("content", []):
            self.server.summaries[run] = json.loads(line)
        return self.reply({})

    def do_PUT(self):
        self.server.uploads[self.path] = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.reply({})

    def reply(self, content, code=200):
        self.send_response(code)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(content).encode())

    def log_message(self, *_):
        pass


def offline_history(path):
    """The file is a LevelDB log: blocks of 32 KiB, of fragments that each have a header of 7 bytes."""
    data, at, whole, rows = path.read_bytes(), 7, b"", []
    while at + 7 <= len(data):
        if (left := -at % 32768) and left < 7:
            at += left
            continue
        length, kind = struct.unpack_from("<HB", data, at + 4)
        whole, at = whole + data[at + 7 : at + 7 + length], at + 7 + length
        if kind in (1, 4):  # a whole record, or its last fragment
            record, whole = Record.FromString(whole), b""
            if record.HasField("history"):
                rows.append(
                    {
                        item.key or ".".join(item.nested_key): json.loads(item.value_json)
                        for item in record.history.item
                    }
                )
    return rows
