"""A stand-in for a W&B server on loopback, written from the source of the client (wandb 0.32).

It answers the GraphQL operations of the Python package and of wandb-core by name, and takes the
file stream and uploads. Like the real service, it checks the key, never lets the id of a deleted
run be used again, places history by its offset, and keeps a sweep's prior runs as a list beside
those that name it. Where the real service's answer is unknown it takes the harder line: a run can
name a sweep only when it is made, and a finished sweep takes no new run.
"""

import base64
import contextlib
import gzip
import itertools
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote, unquote

import yaml

KEY = "local-" + "0123456789" * 4
ENTITY = "team"
HANG = "hang"


class Refusal(Exception):
    def __init__(self, status, message="refused"):
        self.status, self.message = status, message


@dataclass
class StoredRun:
    id: str
    fields: dict = field(default_factory=dict)
    sweep: str | None = None
    state: str = "running"
    lines: dict = field(default_factory=dict)
    summary: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)

    @property
    def history(self):
        return [json.loads(self.lines[number]) for number in sorted(self.lines)]

    @property
    def config(self):
        return {name: found["value"] for name, found in json.loads(self.fields["config"]).items()}

    def series(self, *names):
        return [tuple(row[name] for name in names) for row in self.history if names[0] in row]


@dataclass
class StoredSweep:
    id: str
    config: dict
    prior_runs: set
    state: str = "PENDING"


class StandIn:
    """`fault` gets each request's operation, and may return an HTTP status or HANG, or sleep."""

    def __init__(self):
        self.runs, self.sweeps, self.deleted = {}, {}, set()
        self.project = None
        self.fault = lambda operation: None
        self.requests, self.unknown = [], []
        self.lock, self.closing = threading.Lock(), threading.Event()
        self._numbers = itertools.count(1)
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self._http.stand_in, self._http.request_queue_size = self, 128
        self._http.server_bind()
        self.url = f"http://127.0.0.1:{self._http.server_port}"

    def __enter__(self):
        self._http.server_activate()
        threading.Thread(target=self._http.serve_forever, args=[0.05], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.closing.set()
        self._http.shutdown()
        self._http.server_close()

    def of_type(self, job_type):
        return [run for run in self.runs.values() if run.fields["jobType"] == job_type]

    def runs_of(self, sweep):
        runs = self.runs.values()
        return [run for run in runs if run.sweep == sweep.id or run.id in sweep.prior_runs]

    def delete_run(self, run_id):
        del self.runs[run_id]
        self.deleted.add(run_id)

    def answer(self, operation, path, body):
        if operation == "upload":
            owner, _, name = unquote(path).removeprefix("/upload/").partition("/")
            if owner in self.runs:
                self.runs[owner].files[name] = body
            return {}
        if operation == "file_stream":
            return self._file_stream(path.split("/")[-2], json.loads(body))
        method = getattr(self, f"_{operation}", None)
        if method is None:
            self.unknown.append(operation)
            raise Refusal(400, f"unknown operation {operation}")
        return {"data": method(json.loads(body).get("variables") or {})}

    def _file_stream(self, run_id, request):
        if run_id not in self.runs:
            raise Refusal(404, "run not found")
        run, files = self.runs[run_id], request.get("files") or {}
        run.state = "running"
        if "wandb-history.jsonl" in files:
            chunk = files["wandb-history.jsonl"]
            run.lines.update(enumerate(chunk["content"], chunk["offset"]))
        if "wandb-summary.json" in files:
            run.summary = json.loads(files["wandb-summary.json"]["content"][-1])
        if request.get("complete"):
            run.state = "failed" if request.get("exitcode") else "finished"
        return {"exitcode": None, "limits": {}}

    def _project(self, asked, **fields):
        """None until a run or sweep has made it."""
        if (asked["entity"], asked["project"]) != (ENTITY, self.project):
            return None
        about = {"id": "project", "name": self.project, "entity": {"id": "e", "name": ENTITY}}
        return {**about, **fields}

    def _use_project(self, entity, project):
        if entity != ENTITY:
            raise Refusal(403, "permission denied")
        assert self.project in (None, project), "the stand-in holds one project"
        self.project = project
        return self._project({"entity": entity, "project": project})

    # The account and the server

    def _Viewer(self, asked):
        viewer = {"id": "u", "entity": ENTITY, "username": "user", "email": "user@example.org"}
        return {"viewer": {**viewer, "flags": "{}", "teams": {"edges": []}}}

    _GetDefaultEntity = _Viewer

    def _ServerFeaturesQuery(self, asked):
        return {"serverInfo": {"features": []}}

    # Runs

    def _UpsertBucket(self, asked):
        run_id = asked.get("name") or asked["id"].removeprefix("run:")
        if run_id in self.deleted:
            message = f"run {run_id} was previously created and deleted; try a new run name"
            raise Refusal(410, message)
        project = self._use_project(
            asked.get("entity") or ENTITY, asked.get("project") or self.project
        )
        inserted, sweep = run_id not in self.runs, asked.get("sweep")
        if inserted:
            if sweep and (sweep not in self.sweeps or self.sweeps[sweep].state == "FINISHED"):
                raise Refusal(400, f"sweep {sweep} is not running")
            self.runs[run_id] = StoredRun(run_id, sweep=sweep)
        run = self.runs[run_id]
        run.fields.update({name: value for name, value in asked.items() if value is not None})
        bucket = {**self._describe(run), "project": project}
        return {"upsertBucket": {"bucket": bucket, "inserted": inserted}}

    def _describe(self, run):
        return {
            "id": f"run:{run.id}",
            "name": run.id,
            "projectId": 1,
            "displayName": run.fields.get("displayName"),
            "sweepName": run.sweep,
            "state": run.state,
            "config": run.fields.get("config", "{}"),
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.lines),
        }

    def _RunResumeStatus(self, asked):
        run, bucket = self.runs.get(asked["name"]), None
        if run is not None:
            tail = [run.lines[max(run.lines)]] if run.lines else []
            bucket = self._describe(run) | {
                "logLineCount": 0,
                "eventsLineCount": 0,
                "historyTail": json.dumps(tail),
                "eventsTail": "[]",
                "tags": [],
                "wandbConfig": json.dumps({"t": run.config["_wandb"]["t"]}),
            }
        return {"model": self._project(asked, bucket=bucket)}

    def _Run(self, asked):
        run = self.runs.get(asked["name"])
        return {"project": self._project(asked, run=run and self._describe(run))}

    def _Runs(self, asked):
        group = json.loads(asked["filters"])["group"]
        found = [run for run in self.runs.values() if run.fields["groupName"] == group]
        first = int(asked.get("cursor") or 0)
        edges = [
            {"node": self._describe(run), "cursor": str(number)}
            for number, run in enumerate(found[first : first + asked["perPage"]], first + 1)
        ]
        page = {"edges": edges, "pageInfo": {"hasNextPage": first + len(edges) < len(found)}}
        return {"project": self._project(asked, runCount=len(found), runs=page)}

    def _RunStoppedStatus(self, asked):
        return {"project": {"run": {"stopped": False}}}

    def _CreateRunFiles(self, asked):
        folder = f"{self.url}/upload/{asked['run']}"
        files = [{"name": name, "uploadUrl": f"{folder}/{quote(name)}"} for name in asked["files"]]
        return {"createRunFiles": {"runID": asked["run"], "uploadHeaders": [], "files": files}}

    # Each table is also an artifact. These are taken, and not kept.

    def _ArtifactType(self, asked):
        return {"project": self._project(asked, artifact=None)}

    def _CreateArtifact(self, asked):
        sequence = {"latestArtifact": None}
        artifact = {"id": f"a{next(self._numbers)}", "state": "PENDING"}
        return {"createArtifact": {"artifact": {**artifact, "artifactSequence": sequence}}}

    def _CreateArtifactManifest(self, asked):
        file = {"id": "f", "uploadUrl": f"{self.url}/upload/artifact/manifest", "uploadHeaders": []}
        manifest = {"artifactManifest": {"id": "m", "file": file}}
        return {"createArtifactManifest": manifest}

    def _CreateArtifactFiles(self, asked):
        node = {"uploadUrl": f"{self.url}/upload/artifact/file", "uploadHeaders": []}
        files = asked["input"]["artifactFiles"]
        edges = [{"node": {**node, "artifact": {"id": file["artifactID"]}}} for file in files]
        return {"createArtifactFiles": {"files": {"edges": edges}}}

    def _CommitArtifact(self, asked):
        return {"commitArtifact": {"artifact": {"id": asked["artifactID"], "digest": "d"}}}

    # Sweeps

    def _UpsertSweep(self, asked):
        project = self._use_project(asked["entityName"], asked["projectName"])
        if asked.get("id"):
            sweep = self.sweeps[asked["id"].removeprefix("sweep:")]
        else:
            config = checked(yaml.safe_load(asked["config"]))
            prior = json.loads(asked.get("priorRunsFilters") or "{}").get("$or", [])
            sweep = StoredSweep(f"s{next(self._numbers)}", config, {run["name"] for run in prior})
            self.sweeps[sweep.id] = sweep
        sweep.state = asked.get("state") or sweep.state
        found = {"name": sweep.id, "project": project}
        return {"upsertSweep": {"sweep": found, "configValidationWarnings": []}}

    def _GetSweep(self, asked):
        sweep = self.sweeps.get(asked.get("name") or asked["sweep"])
        about = sweep and {
            "id": f"sweep:{sweep.id}",
            "name": sweep.id,
            "state": sweep.state,
            "config": yaml.safe_dump(sweep.config),
            "runs": {"edges": []},
        }
        return {"project": self._project(asked, sweep=about)}

    _SweepWithRuns = _GetSweep


def checked(config):
    """The rules of W&B's sweep configuration that bear on ours."""
    ranges = ("uniform", "log_uniform_values", "int_uniform", "q_log_uniform_values")
    valid = config["method"] in ("grid", "random", "bayes") and bool(config["parameters"])
    valid &= config["metric"]["goal"] in ("maximize", "minimize")
    for parameter in config["parameters"].values():
        if "values" in parameter:
            valid &= len(parameter["values"]) > 0
        else:
            valid &= config["method"] != "grid" and parameter["distribution"] in ranges
            valid &= parameter["min"] < parameter["max"]
    if not valid:
        raise Refusal(400, "Invalid sweep config")
    return config


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server.stand_in
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        operation = self._operation(body)
        server.requests.append(operation)
        fault = server.fault(operation)
        if fault == HANG:
            server.closing.wait()
            return
        try:
            if fault:
                raise Refusal(fault, f"status {fault}")
            login = "Basic " + base64.b64encode(f"api:{KEY}".encode()).decode()
            if operation != "upload" and self.headers.get("Authorization") != login:
                raise Refusal(401, "user is not logged in")
            with server.lock:
                status, answer = 200, server.answer(operation, self.path, body)
        except Refusal as refusal:
            status, answer = refusal.status, {"errors": [{"message": refusal.message}]}
        self._reply(status, json.dumps(answer).encode())

    do_PUT = do_POST

    def do_CONNECT(self):
        """As the client's HTTPS proxy, it notes and refuses any attempt to go elsewhere."""
        self.server.stand_in.unknown.append(self.path)
        self._reply(403, b"{}")

    def _operation(self, body):
        if self.path == "/graphql":
            return re.search(r"(?:query|mutation)\s+(\w+)", json.loads(body)["query"])[1]
        return "upload" if self.path.startswith("/upload/") else self.path.rpartition("/")[2]

    def _reply(self, status, content):
        with contextlib.suppress(ConnectionError):  # the client was ended
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *message):
        pass
