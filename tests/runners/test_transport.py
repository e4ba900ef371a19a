"""Proxies, certificates and deadlines, against servers that these tests start on loopback."""

import datetime
import ipaddress
import os
import select
import socket
import socketserver
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ledger import InputError
from ledger.runners.models import transport
from ledger.runners.models.client import Client
from ledger.stages.models.dialects import DIALECTS
from ledger.stages.models.settings import Model
from tests.model_server import ModelServer


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def remote(monkeypatch):
    """Take loopback for another machine, so that a proxy applies to it."""
    monkeypatch.setattr(transport, "_is_loopback", lambda host: False)


@pytest.fixture
def listen():
    """Start servers that hand each connection to a function, and give their ports."""
    with ExitStack() as stack:

        def start(serve):
            server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda c, *_: serve(c))
            server.daemon_threads, server.handle_error = True, lambda *_: None
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.enter_context(server)
            stack.callback(server.shutdown)
            return server.server_address[1]

        yield start


@pytest.fixture
def secure(tmp_path):
    """A scripted model behind TLS, whose self-signed certificate is in `tmp_path`."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=scripted"), datetime.timedelta(days=1)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    certificate = builder.add_extension(address, critical=False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    (tmp_path / "cert.pem").write_bytes(certificate.public_bytes(pem))
    (tmp_path / "key.pem").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")
    server = ModelServer(context)
    yield server
    server.stop()


def connect(url, **settings):
    return Client("m", Model(api="openai", name="m", base_url=url, **settings), DIALECTS["openai"])


def send(url, **settings):
    with closing(connect(url, **settings)) as client:
        return client.send(b"{}")


def proxy_to(server, asked):
    """An HTTP and SOCKS 5 proxy that reaches only `server`, and notes the ports `asked` for."""

    def serve(near):
        first = near.recv(65536)
        with socket.create_connection(server.server_address) as far:
            if first[0] == 5:
                near.sendall(b"\x05\x00")
                asked.append(int.from_bytes(near.recv(512)[-2:]))
                near.sendall(b"\x05\x00\x00\x01" + bytes(6))
            else:
                method, target, _ = first.split(b" ", 2)
                asked.append(int(target.rpartition(b":")[2].partition(b"/")[0]))
                if method == b"CONNECT":
                    near.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                else:
                    far.sendall(first)
            while data := (ready := select.select([near, far], [], [])[0][0]).recv(65536):
                (far if ready is near else near).sendall(data)

    return serve


def test_a_private_authority_is_trusted_only_when_ssl_cert_file_names_it(
    secure, tmp_path, monkeypatch
):
    failure = send(secure.url)
    assert (failure.cause, "SSL_CERT_FILE" in str(failure)) == ("unreachable", True)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    assert send(secure.url)[1].text == "OK"


@pytest.mark.parametrize(("name", "cause"), [("none.pem", "No such file"), ("key.pem", "no PEM")])
def test_a_bad_ssl_cert_file_is_named(secure, tmp_path, monkeypatch, name, cause):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / name))
    with pytest.raises(InputError, match=f"SSL_CERT_FILE.*{cause}"):
        connect(secure.url)


@pytest.mark.parametrize(
    ("variable", "scheme", "kind"),
    [
        ("http_proxy", "", "server"),
        ("HTTPS_PROXY", "http://", "secure"),
        ("ALL_PROXY", "socks5://", "server"),
        ("https_proxy", "socks5h://", "secure"),
        ("all_proxy", "socks://", "secure"),
    ],
)
@pytest.mark.usefixtures("remote")
def test_a_call_goes_through_the_proxy(
    request, listen, tmp_path, monkeypatch, variable, scheme, kind
):
    server, asked = request.getfixturevalue(kind), []
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    monkeypatch.setenv(variable, f"{scheme}127.0.0.1:{listen(proxy_to(server, asked))}")
    assert (send(server.url)[1].text, asked) == ("OK", [server.server_port])


def test_this_machines_server_is_reached_without_the_proxy(server, listen, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"http://127.0.0.1:{listen(proxy_to(server, asked := []))}")
    assert (send(server.url)[1].text, asked) == ("OK", [])


@pytest.mark.parametrize(
    ("host", "exempt", "direct"),
    [
        ("api.example.org", "*", True),
        ("api.example.org", "other.test, .example.org", True),
        ("api.example.org", "*.example.org", True),
        ("api.example.org:8000", "api.example.org:8000", True),
        ("api.example.org:8000", "api.example.org:9000", False),
        ("api.example.org", "ample.org", False),
        ("192.0.2.7", "192.0.2.0/24", True),
        ("192.0.2.7", "198.51.100.0/24", False),
    ],
)
def test_no_proxy_exempts_hosts_domains_and_networks(monkeypatch, host, exempt, direct):
    monkeypatch.setenv("HTTPS_PROXY", "http://127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", exempt)
    assert (transport.proxy_for(f"https://{host}/v1") is None) == direct  # nothing is sent


@pytest.mark.usefixtures("remote")
def test_a_bad_proxy_address_is_named_without_its_password(server, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks4://me:hunter2@127.0.0.1:1080")
    with pytest.raises(InputError, match="ALL_PROXY") as caught:
        connect(server.url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
@pytest.mark.usefixtures("remote")
def test_a_proxy_that_refuses_leaves_the_server_unreachable(secure, listen, monkeypatch, scheme):
    port = listen(lambda near: near.recv(4096) and near.sendall(b"HTTP/1.1 407 No\r\n\r\n"))
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{port}")
    failure = send(secure.url)
    assert (failure.cause, "proxy" in str(failure)) == ("unreachable", True)


def test_a_refused_connection_gives_its_reason_and_no_address(server):
    server.stop()
    failure = send(server.url)
    assert (failure.cause, failure.remedy) == ("unreachable", "stop")
    assert failure.detail.endswith(b"] Connection refused")


@pytest.mark.parametrize("start", [b"X-Slow: ", b"Content-Length: 99999\r\n\r\n"])
def test_the_timeout_ends_a_reply_that_drips(listen, start):
    dripped = threading.Event()

    def drip(near):
        near.sendall(b"HTTP/1.1 200 OK\r\n" + start)
        for _ in range(1000):
            near.sendall(b" ")
            dripped.wait(0.02)
        dripped.set()

    assert send(f"http://127.0.0.1:{listen(drip)}", timeout=0.3).cause == "timeout"
    assert not dripped.is_set()


def test_closing_ends_the_calls_that_are_under_way(server):
    arrived, over = threading.Event(), threading.Event()
    server.script = lambda seen: arrived.set() or (over.wait() and "late")
    client = connect(server.url)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(client.send, b"{}")
        arrived.wait()
        client.close()
        assert [call.result().cause, client.send(b"{}").cause] == ["dropped"] * 2
    over.set()
