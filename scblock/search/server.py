"""BM25 on an Elasticsearch or OpenSearch server, by the calls that both clients share."""

import os
import re
import ssl
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import numpy as np

from scblock.errors import ScblockError, import_extra
from scblock.runtime import note, track
from scblock.scored import Scored
from scblock.text.records import Records

ITEMS_AT_ONCE = 200
TRIES = 7
FIRST_WAIT = 0.5
BUSY = (429, 502, 503, 504)
FIRST_CONNECTION_TRIES = 3
"""Until the server has responded once, a connection error more likely means a wrong address, so it fails sooner."""
CLIENT_PACKAGES = ("elasticsearch", "elastic_transport", "opensearchpy")
CONNECTION_ERRORS, TIMEOUT_ERROR = ("ConnectionError", "TlsError", "SSLError"), "ConnectionTimeout"
"""Class names, since both clients are optional and share no base class."""
USUAL_PORTS = {"http": 9200, "https": 443}
QUERY_START = {False: re.compile(r"(?:[^\w]*+(?:[a-zA-Z]++|\d++|\w)){0,1000}"), True: re.compile(r"(?s).{0,1000}")}
"""For words and for trigrams. A server refuses a query of over 1,024 terms, and a Chinese character is one."""


def _get_variable(name: str) -> str | None:
    """An empty variable counts as unset."""
    return os.environ.get(f"SCBLOCK_ENGINE_{name}") or None


def _get_api_key() -> str | None:
    key = (_get_variable("API_KEY") or "").strip()
    if not (key.isascii() and key.isprintable()):
        raise ScblockError("SCBLOCK_ENGINE_API_KEY has a character that is not printable ASCII. Set the encoded key.")
    return key or None


def _check_ca_certs(scheme: str) -> None:
    if (path := _get_variable("CA_CERTS")) is None:
        return
    if not scheme.endswith("https"):
        raise ScblockError(
            f"SCBLOCK_ENGINE_CA_CERTS is set, but --engine starts with {scheme}://, which is not encrypted. "
            f"Use {scheme}s://, or unset the variable."
        )
    try:
        ssl.create_default_context(capath=path) if os.path.isdir(path) else ssl.create_default_context(cafile=path)
    except OSError as error:
        raise ScblockError(f"SCBLOCK_ENGINE_CA_CERTS={path} is not a readable PEM certificate: {error}") from error


def check_engine(address: str | None) -> None:
    if address is None or address in ("local", "rank-bm25"):
        return
    usage = "--engine takes 'local', 'rank-bm25', or a URL such as https://host:9200 or opensearch+https://host:9200."
    try:
        parts = urlsplit(address)
    except ValueError as error:
        raise ScblockError(usage) from error
    if parts.scheme.removeprefix("opensearch+") not in ("http", "https") or not parts.hostname:
        raise ScblockError(usage)
    try:
        parts.port  # noqa: B018  (reading it checks it)
    except ValueError as error:
        raise ScblockError("The --engine URL's port is not a number from 0 to 65535.") from error
    if _get_api_key() and _get_variable("USER"):
        raise ScblockError("Both SCBLOCK_ENGINE_USER and SCBLOCK_ENGINE_API_KEY are set. Unset one.")
    if parts.username or parts.password:
        raise ScblockError(
            "The --engine URL holds credentials. Put them in SCBLOCK_ENGINE_USER and SCBLOCK_ENGINE_PASSWORD."
        )
    _check_ca_certs(parts.scheme)


def connect(address: str) -> Any:
    user, password, authority = map(_get_variable, ("USER", "PASSWORD", "CA_CERTS"))
    parts = urlsplit(address)
    if parts.port is None:
        address = parts._replace(
            netloc=f"{parts.netloc}:{USUAL_PORTS[parts.scheme.removeprefix('opensearch+')]}"
        ).geturl()
    login = (user, password or "") if user else None
    options: dict[str, Any] = {"verify_certs": True, "max_retries": 0} | ({"ca_certs": authority} if authority else {})
    if address.startswith("opensearch+"):
        client_class = import_extra("opensearchpy", "opensearch").OpenSearch
        options |= {"http_auth": login, "timeout": 120}
    else:
        client_class = import_extra("elasticsearch", "elasticsearch").Elasticsearch
        options |= {"basic_auth": login, "api_key": _get_api_key(), "request_timeout": 120}
    try:
        return client_class(address.removeprefix("opensearch+"), **options)
    except ValueError as error:
        raise ScblockError(f"The client rejects --engine {address} or a SCBLOCK_ENGINE_* variable: {error}") from error


def _get_status(error: Exception) -> int | None:
    """The HTTP status of a client error, or None if there was no response."""
    status = getattr(error, "status_code", None)
    return status if isinstance(status, int) else None


def _describe_error(error: Any) -> str:
    """The type and reason of a response's `error` field."""
    if isinstance(error, dict) and "type" in error:
        error = f"{error['type']}: {error.get('reason')}"
    return str(error)[:300]


def _describe_exception(error: Exception) -> str:
    """Both clients keep the response's body in `info`, and can leave its reason out of their message."""
    body = getattr(error, "info", None)
    return _describe_error(body.get("error", error) if isinstance(body, dict) else error)


@dataclass
class Session:
    """Sends idempotent requests, and retries after a busy status or a lost connection with exponential backoff."""

    client: Any
    has_responded: bool = False

    def _to_retry_reply(self, error: Exception, attempt: int) -> dict[str, Any]:
        """The reply that stands for a failed call. Raises `error` if the call must not be retried."""
        status, name = _get_status(error), type(error).__name__
        self.has_responded |= status is not None
        if status in BUSY:
            return {"status": status, "error": _describe_exception(error)}
        if self.has_responded and name in (*CONNECTION_ERRORS, TIMEOUT_ERROR):
            return {"status": 503, "error": error}
        if name in CONNECTION_ERRORS and attempt + 1 < FIRST_CONNECTION_TRIES:
            return {"status": 503, "error": error}
        raise error

    def send_batch(
        self, send: Callable[[list[Any]], list[dict[str, Any]]], requests: list[Any]
    ) -> list[dict[str, Any]]:
        """One reply for each request. Only the items that were rejected are sent again."""
        accepted: dict[int, dict[str, Any]] = {}
        for attempt in range(TRIES):
            if attempt:
                time.sleep(FIRST_WAIT * 2 ** (attempt - 1))
            pending = [index for index in range(len(requests)) if index not in accepted]
            try:
                replies = send([requests[index] for index in pending])
                self.has_responded = True
            except Exception as error:
                replies = [self._to_retry_reply(error, attempt)] * len(pending)
            for index, reply in zip(pending, replies, strict=True):
                status = reply.get("status")
                if not (status in BUSY or "error" in reply or reply.get("timed_out") or _count_failed_shards(reply)):
                    accepted[index] = reply
                    continue
                reason = _describe_error(reply.get("error", f"status {status}" if status in BUSY else "partial result"))
                # A full disk also has status 429, and lasts until an administrator frees space.
                if status == 429 and reason.startswith("cluster_block_exception"):
                    raise ScblockError(f"The search server blocks writes. Check its free disk space. {reason}")
                if status not in BUSY:
                    raise ScblockError(f"The search server failed on a record: {reason}")
            if len(accepted) == len(requests):
                return [accepted[index] for index in range(len(requests))]
        raise ScblockError(f"The search server was still busy or unavailable after {TRIES} tries: {reason}")

    def send(self, call: Callable[[], Any]) -> None:
        self.send_batch(lambda _: [dict(call())], [None])


def _count_failed_shards(reply: dict[str, Any]) -> int:
    return reply.get("_shards", {}).get("failed", 0)


@contextmanager
def _own_index(session: Session, by_trigram: bool) -> Iterator[str]:
    name = f"scblock-{uuid.uuid4().hex}"
    analysis = {
        "tokenizer": {"three": {"type": "ngram", "min_gram": 3, "max_gram": 3}},
        "analyzer": {"three": {"tokenizer": "three"}},
    }
    fields = {"text": {"type": "text", "analyzer": "three" if by_trigram else "standard"}, "group": {"type": "integer"}}
    # Serverless refuses a number of shards. Elsewhere one is the default.
    body = {"settings": {"analysis": analysis}, "mappings": {"properties": fields}}
    try:
        try:
            session.send(lambda: session.client.indices.create(index=name, body=body))
        except Exception as error:
            # The name is random, so only an earlier attempt whose response was lost can have created the index.
            if "resource_already_exists_exception" not in str(error):
                raise
        yield name
    finally:
        try:
            session.send(lambda: session.client.indices.delete(index=name))
        except Exception as error:  # must not hide the error that ended the work
            if _get_status(error) != 404 and session.has_responded:
                note(f"The index {name} could not be deleted from the search server: {_describe_exception(error)}")


def _query(text: str, by_trigram: bool) -> str:
    start = QUERY_START[by_trigram].match(text)
    return start[0] if start and len(text) > 1_000 else text


def _batches(records: Records) -> Iterator[list[tuple[int, str, int]]]:
    firsts = range(0, len(records), ITEMS_AT_ONCE)
    for first in track(firsts, len(firsts)):
        items = np.arange(first, min(first + ITEMS_AT_ONCE, len(records)))
        yield list(
            zip(items.tolist(), records.serialized(items).to_pylist(), records.groups[items].tolist(), strict=True)
        )


def _neighbours(client: Any, asking: Records, held: Records, depth: int, by_trigram: bool) -> Scored:
    session = Session(client)
    with _own_index(session, by_trigram) as index:

        def store(batch: list[tuple[int, str, int]]) -> list[dict[str, Any]]:
            lines = [
                line
                for item, text, group in batch
                for line in ({"index": {"_id": str(item)}}, {"text": text, "group": group})
            ]
            return [item["index"] for item in client.bulk(index=index, body=lines)["items"]]

        def ask(batch: list[tuple[int, str, int]]) -> list[dict[str, Any]]:
            lines: list[dict[str, Any]] = []
            for _, text, group in batch:
                query = {
                    "must": {"match": {"text": _query(text, by_trigram)}},
                    "filter": {"term": {"group": group}},
                }
                lines += [{}, {"size": depth + (asking is held), "_source": False, "query": {"bool": query}}]
            return client.msearch(index=index, body=lines)["responses"]

        for batch in _batches(held):
            session.send_batch(store, batch)
        session.send(lambda: client.indices.refresh(index=index))
        hits = [
            (item, int(hit["_id"]), hit["_score"])
            for batch in _batches(asking)
            for (item, _, _), answer in zip(batch, session.send_batch(ask, batch), strict=True)
            for hit in answer["hits"]["hits"]
        ]
    pairs = Scored.of(*np.array(hits).reshape(-1, 3).T)
    return pairs.take(pairs.left != pairs.right) if asking is held else pairs


def server_neighbours(address: str, asking: Records, held: Records, depth: int, by_trigram: bool) -> Scored:
    client = connect(address)
    try:
        return _neighbours(client, asking, held, depth, by_trigram)
    except Exception as error:
        if type(error).__module__.partition(".")[0] not in CLIENT_PACKAGES:
            raise
        if "media_type_header_exception" in str(error):
            raise ScblockError(
                f"The server at {address} is older than the installed client. Run: pip install 'elasticsearch<9'"
            ) from error
        raise ScblockError(
            f"The search server at {address} cannot be used: {_describe_exception(error)}. Check the address and the "
            "SCBLOCK_ENGINE_* variables. An OpenSearch address starts with opensearch+."
        ) from error
    finally:
        client.close()
