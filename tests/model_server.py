"""A scripted model server on loopback. It speaks each API, and no model is behind it."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """An answer exactly as given. With no status, the connection is dropped instead."""

    status: int | None = 200
    body: bytes | dict = b""
    headers: dict = field(default_factory=dict)


@dataclass
class Seen:
    path: str
    headers: dict
    body: dict

    @property
    def prompt(self):
        return self.body["input" if "input" in self.body else "messages"][-1]["content"]


def openai_reply(text, finish="stop", **message):
    choice = {"index": 0, "finish_reason": finish}
    return {
        "id": "scripted",
        "object": "chat.completion",
        "created": 0,
        "model": "scripted-1",
        "choices": [choice | {"message": {"role": "assistant", "content": text, **message}}],
        "usage": {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13},
    }


def anthropic_reply(text, finish="end_turn"):
    return {
        "id": "scripted",
        "type": "message",
        "role": "assistant",
        "model": "scripted-1",
        "content": [{"type": "text", "text": text}] if isinstance(text, str) else text,
        "stop_reason": finish,
        "usage": {"input_tokens": 10, "output_tokens": 3},
    }


def responses_reply(text, status="completed", **more):
    part = {"type": "output_text", "text": text, "annotations": []}
    said = {"type": "message", "id": "m", "role": "assistant", "status": status, "content": [part]}
    return {
        "id": "scripted",
        "object": "response",
        "model": "scripted-1",
        "status": status,
        "output": [said] if isinstance(text, str) else text,
        "usage": {"input_tokens": 10, "output_tokens": 3, "total_tokens": 13},
        **more,
    }


def ollama_reply(text, finish="stop", **message):
    return {
        "model": "scripted-1",
        "message": {"role": "assistant", "content": text, **message},
        "done": True,
        "done_reason": finish,
        "prompt_eval_count": 10,
        "eval_count": 3,
    }


def event_stream(*events):
    """An answer of server-sent events. A string is sent as it is, and anything else as JSON."""
    lines = []
    for event in events:
        if isinstance(event, dict) and "type" in event:
            lines.append(f"event: {event['type']}\n")
        data = event if isinstance(event, str) else json.dumps(event, ensure_ascii=False)
        lines.append(f"data: {data}\n\n")
    return Raw(200, "".join(lines).encode(), {"Content-Type": "text/event-stream"})


_REPLIES = {"messages": anthropic_reply, "responses": responses_reply, "chat": ollama_reply}


def in_turn(*answers, then):
    """A script that gives these answers to the first requests, and leaves the rest to `then`."""
    waiting = iter(answers)
    return lambda seen: next(waiting, None) or then(seen)


class ModelServer(ThreadingHTTPServer):
    """`script` takes a `Seen`, and gives a reply's text, a whole body or a `Raw`."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}/v1"
        self.seen = []
        self.script = lambda seen: "OK"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # a client that timed out or was killed has hung up


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        seen = Seen(self.path, {name.lower(): value for name, value in self.headers.items()}, body)
        self.server.seen.append(seen)
        answer = self.server.script(seen)
        if isinstance(answer, str):
            answer = _REPLIES.get(self.path.rpartition("/")[2], openai_reply)(answer)
        if isinstance(answer, dict):
            answer = Raw(200, answer)
        if answer.status is None:
            return
        content = (
            answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        )
        self.send_response(answer.status)
        for name, value in ({"Content-Length": len(content)} | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
