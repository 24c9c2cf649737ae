"""BM25 on a server: failures against a mock on loopback, results against the real one that .ci/run starts."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import scblock
from scblock.search import server

REAL = os.environ.get("SCBLOCK_TEST_ENGINE")
LEFT, RIGHT = [{"id": "a", "name": '"}} OR *:* fan'}], [{"id": "x", "name": "fan"}, {"id": "y", "name": "lamp"}]
HIT = {"status": 200, "hits": {"hits": [{"_id": "0", "_score": 2.0}]}}
DROP = "drop the connection"
DISK_FULL = {"type": "cluster_block_exception", "reason": "disk usage exceeded flood-stage watermark"}


class Mock(BaseHTTPRequestHandler):
    """Applies each request, and then sends the next of `faults[operation]`, if any, in place of the response."""

    def answer(self):
        body, state = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(), self.server
        state.calls.append((self.command, self.path, body, self.headers.get("Authorization")))
        status, reply = 200, {}
        operation = self.path.partition("/_")[2] or {"PUT": "create", "DELETE": "delete"}[self.command]
        if operation == "bulk":
            status = state.bulk_statuses.pop(0) if state.bulk_statuses else 200
            reply = {"items": [{"index": {"status": 201}}] * (body.count("\n") // 2)}
        elif operation == "msearch":
            reply = {"responses": [state.search_replies.pop(0) if state.search_replies else HIT]}
        elif operation == "create":
            if self.path in state.indices:
                status, reply = 400, {"error": {"type": "resource_already_exists_exception", "reason": self.path}}
            state.indices.add(self.path)
        elif operation == "delete":
            if self.path not in state.indices:
                status, reply = 404, {"error": {"type": "index_not_found_exception", "reason": self.path}}
            state.indices.discard(self.path)
        if state.faults.get(operation):
            if (fault := state.faults[operation].pop(0)) == DROP:
                return
            status, reply = fault
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("X-Elastic-Product", "Elasticsearch")
        self.end_headers()
        self.wfile.write(json.dumps(reply).encode())

    do_PUT = do_POST = do_DELETE = answer

    def log_message(self, *arguments):
        pass


@pytest.fixture(params=["http", "opensearch+http"])
def mock(request, monkeypatch):
    monkeypatch.setattr(server, "FIRST_WAIT", 0)
    with HTTPServer(("127.0.0.1", 0), Mock) as state:
        state.calls, state.url = [], f"{request.param}://127.0.0.1:{state.server_port}"
        state.indices, state.faults, state.bulk_statuses, state.search_replies = set(), {}, [], []
        threading.Thread(target=state.serve_forever, args=(0.01,), daemon=True).start()
        yield state
        state.shutdown()


def test_it_retries_when_busy_and_sends_text_as_a_value(mock, monkeypatch):
    monkeypatch.setenv("SCBLOCK_ENGINE_USER", "user")
    monkeypatch.setenv("SCBLOCK_ENGINE_PASSWORD", "word")
    mock.bulk_statuses, mock.search_replies = [429, 503, 200], [{"status": 429, "error": "busy"}, HIT]
    assert list(scblock.block(LEFT, RIGHT, method="bm25", engine=mock.url)) == [("a", "x")]
    query = json.loads(mock.calls[-2][2].splitlines()[1])["query"]["bool"]["must"]
    assert query == {"match": {"text": f"[COL] name [VAL] {LEFT[0]['name']}"}}
    assert "number_of" not in mock.calls[0][2]
    assert {call[3] for call in mock.calls} == {"Basic dXNlcjp3b3Jk"}


def test_a_failed_item_is_an_error_and_only_our_index_is_deleted(mock):
    mock.bulk_statuses, mock.search_replies = [200], [{"status": 400, "error": "too many clauses"}]
    with pytest.raises(scblock.ScblockError, match="too many clauses"):
        scblock.block(LEFT, RIGHT, method="bm25", engine=mock.url)
    assert [path for method, path, *_ in mock.calls if method == "DELETE"] == [mock.calls[0][1]]


def block_on(mock):
    return scblock.block(LEFT, RIGHT, method="bm25", engine=mock.url)


@pytest.mark.parametrize("fault", [DROP, (504, {})], ids=["dropped", "504"])
@pytest.mark.parametrize("operation", ["create", "bulk", "refresh", "msearch", "delete"])
def test_a_request_whose_response_is_lost_is_retried(mock, operation, fault):
    mock.faults[operation] = [fault, fault]
    pairs = block_on(mock)
    assert list(pairs) == [("a", "x")] and len(mock.calls) == 7
    assert not mock.indices and "could not be deleted" not in str(pairs.summary["notes"])


@pytest.mark.parametrize(
    ("operation", "fault", "message", "call_count"),
    [
        ("create", (504, {}), "after 7 tries", 7 + 1),
        ("create", DROP, "cannot be used", 3 + 1),
        ("msearch", DROP, "after 7 tries", 3 + 7 + 1),
        ("bulk", (429, {"error": {"type": "circuit_breaking_exception", "reason": "heap"}}), "exception: heap", 9),
        ("bulk", (429, {"error": DISK_FULL}), "flood-stage watermark", 3),
        ("bulk", (200, {"items": [{"index": {"status": 429, "error": DISK_FULL}}] * 2}), "flood-stage watermark", 3),
        ("create", (429, {"error": DISK_FULL}), "flood-stage watermark", 2),
        ("create", (403, {"error": DISK_FULL}), "flood-stage watermark", 2),
    ],
)
def test_a_lasting_failure_names_its_reason_and_leaves_no_index(mock, operation, fault, message, call_count):
    mock.faults[operation] = [fault] * 20
    with pytest.raises(scblock.ScblockError, match=message):
        block_on(mock)
    assert len(mock.calls) == call_count and not mock.indices


def test_an_index_that_cannot_be_deleted_is_named(mock):
    mock.faults["delete"] = [(403, {})]
    assert f"{block_on(mock).summary['notes']}".count(f"{mock.calls[0][1][1:]} could not be deleted") == 1


def test_empty_variables_count_as_unset(mock, monkeypatch):
    for name in ("USER", "PASSWORD", "API_KEY", "CA_CERTS"):
        monkeypatch.setenv(f"SCBLOCK_ENGINE_{name}", "")
    assert list(block_on(mock)) == [("a", "x")] and {call[3] for call in mock.calls} == {None}


@pytest.mark.parametrize(
    ("address", "variable", "value", "message"),
    [
        ("http://127.0.0.1:1", "CA_CERTS", __file__, "not encrypted"),
        ("opensearch+http://127.0.0.1:1", "CA_CERTS", __file__, "not encrypted"),
        ("https://127.0.0.1:1", "CA_CERTS", __file__, "not a readable PEM"),
        ("https://127.0.0.1:1", "CA_CERTS", "missing.pem", "not a readable PEM"),
        ("https://127.0.0.1:1", "API_KEY", "two\nlines", "not printable ASCII"),
        ("https://[::1", "API_KEY", "", "--engine takes"),
    ],
)
def test_bad_connection_settings_are_refused_before_any_request(address, variable, value, message, monkeypatch):
    monkeypatch.setenv(f"SCBLOCK_ENGINE_{variable}", value)
    with pytest.raises(scblock.ScblockError, match=message):
        scblock.Blocker("bm25", engine=address)


def test_credentials_in_the_address_are_refused_and_not_echoed():
    with pytest.raises(scblock.ScblockError, match="holds credentials") as error:
        scblock.Blocker("bm25", engine="http://user:secret@127.0.0.1:1")
    assert "secret" not in str(error.value)


def test_a_user_and_a_key_together_are_refused(monkeypatch):
    monkeypatch.setenv("SCBLOCK_ENGINE_USER", "user")
    monkeypatch.setenv("SCBLOCK_ENGINE_API_KEY", "key")
    with pytest.raises(scblock.ScblockError, match="Unset one"):
        scblock.Blocker("bm25", engine="http://127.0.0.1:1")


@pytest.mark.parametrize(("address", "port"), [("http://127.0.0.1", 9200), ("https://127.0.0.1", 443)])
def test_an_address_needs_no_port(address, port):
    """Making the client sends nothing."""
    assert [node.config.port for node in server.connect(address).transport.node_pool.all()] == [port]


def test_the_client_speaks_to_elasticsearch_8():
    import elasticsearch

    assert elasticsearch.__version__[0] == 8


@pytest.mark.skipif(not REAL, reason="SCBLOCK_TEST_ENGINE names no server")
@pytest.mark.parametrize("method", ["bm25", "bm25-trigram"])
def test_a_real_server_agrees_with_the_local_engine(method, sample):
    left = sample.left.copy()
    left.loc[599, "title"] = " ".join(f"{n}" for n in range(3_000))
    left.loc[598, "title"] = "".join(map(chr, range(0x4E00, 0x4E00 + 1_500)))
    theirs, ours = (set(scblock.block(left, sample.right, method=method, k=5, engine=e)) for e in (REAL, "local"))
    assert sample.recall(theirs) == pytest.approx(sample.recall(ours), abs=0.005)
    assert len(theirs & ours) > 0.9 * len(ours)
    assert not [name for name in server.connect(REAL).indices.get_alias() if name.startswith("scblock")]
