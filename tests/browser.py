"""Looking at the site from tests: through a client, by its links, and in a real Chromium."""

import contextlib
import re
import socket
import threading
from collections import Counter, deque
from html import unescape
from urllib.parse import parse_qsl, urldefrag, urljoin, urlsplit

import uvicorn
from fastapi.testclient import TestClient

import ledger
from ledger.api.web.app import create_app

ORIGIN = "http://127.0.0.1"


class Site(TestClient):
    """The site of a study or a bundle, in this process."""

    def __init__(self, path, scratch):
        scratch.mkdir()
        self.study = ledger.Study(path)
        self.log = self.study.log
        app, self.follower = create_app(self.study, scratch)
        super().__init__(app, base_url=ORIGIN)

    def page(self, url, status=200):
        """Once the site has caught up, which a slow machine would otherwise leave to chance."""
        self.follower.current(analysed=True)
        response = self.get(url)
        assert response.status_code == status, (url, words(response.text))
        return response.text

    def close(self):
        super().close()
        self.follower.close()
        self.log.close()


def words(html):
    return " ".join(unescape(re.sub(r"<[^>]+>", "", html)).split())


def links(html, containing=""):
    found = map(unescape, re.findall(r'(?:href|src)="([^"]*)"', html))
    return list(dict.fromkeys(url for url in found if containing in url))


def crawl(site, most=2):
    """Every kind of page that links lead to, by address, and up to `most` of each kind."""
    waiting, kinds, seen = deque([("/", None)]), Counter(), {}
    while waiting:
        url, source = waiting.popleft()
        response = seen[url] = site.get(url)
        assert response.status_code == 200, f"{source} links to {url}: {words(response.text)}"
        if not response.headers["content-type"].startswith("text/html"):
            continue
        for link in links(response.text):
            target, fragment = urldefrag(urljoin(ORIGIN + url, link).removeprefix(ORIGIN))
            assert target.startswith("/"), f"{url} links to another host: {link}"
            if target == url and fragment:
                assert f'id="{fragment}"' in response.text, f"{url} has no #{fragment}"
            if target not in seen and kinds[kind := _kind(target)] < (
                1 if "/study" in kind else most
            ):
                kinds[kind] += 1
                seen[target] = None
                waiting.append((target, url))
    return seen


def _kind(url):
    parts = urlsplit(url)
    keys = sorted({key for key, _ in parse_qsl(parts.query)})
    path = re.sub(r"/[^/]*([0-9a-f]{32}|,)[^/]*|/\d+", "/*", parts.path)
    if path.startswith("/study") and (keys or "." in path):  # the same for every table
        path = re.sub(r"^/study/\w+", "/study/*", path)
        keys = ["_"] if any(key.startswith("_") for key in keys) and len(keys) > 1 else keys
    return f"{path}?{keys}"


@contextlib.contextmanager
def served(site):
    """Its address on a real socket."""
    server = uvicorn.Server(uvicorn.Config(site.app, log_level="warning", lifespan="off"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"{ORIGIN}:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()
