"""Logins, proxies and certificates."""

import shutil
import ssl
import subprocess

import pytest

from gpuresolve.catalog.data import find_cache_folder
from gpuresolve.errors import InputError
from gpuresolve.index_config import IndexConfig
from gpuresolve.net.client import HttpClient
from gpuresolve.net.errors import FetchError
from gpuresolve.net.metadata import fetch_wheel_metadata
from gpuresolve.net.simple_api import find_project_links
from tests.support.index_server import IndexServer, cut_body, login_page, redirect, status
from tests.support.wheels import wheel

DEMO = wheel("demo", "1.0")


def with_login(url, login="ann:s3cr%40t"):
    return url.replace("://", f"://{login}@")


def everything_cached():
    paths = list(find_cache_folder().rglob("*"))
    return repr([paths, [path.read_bytes() for path in paths if path.is_file()]])


def test_a_login_in_the_address_opens_pages_and_files_and_is_kept_nowhere(server):
    server.login = "ann:s3cr@t"
    server.add(DEMO)
    client = HttpClient(IndexConfig(with_login(server.simple)))
    (link,) = find_project_links(client, "demo")
    assert fetch_wheel_metadata(client, link)["name"] == "demo"
    assert DEMO.filename in everything_cached()
    assert "s3cr" not in repr([link, client.index_config]) + everything_cached()


@pytest.mark.parametrize(
    "href",
    [
        "http://ann:s3cret@127.0.0.1/demo-1.tar.gz",
        "demo-1.tar.gz?a=1&amp;X-Amz-Signature=s3cret",
        "/t/s3cret/demo-1.tar.gz",
    ],
)
def test_a_page_whose_links_hold_credentials_is_not_cached(server, client, href):
    server.put("/simple/demo/", f'<a href="{href}">'.encode())
    assert find_project_links(client, "demo")[0].filename == "demo-1.tar.gz"
    assert "s3cret" not in everything_cached()


@pytest.mark.parametrize("fault", [status(401), status(500), cut_body, login_page, redirect("x:y")])
def test_no_message_shows_a_credential(server, fault):
    server.add(DEMO, "/t/s3cret/simple")
    server.fail("*", fault)
    index = with_login(f"{server.url}/t/s3cret/simple?token=s3cret")
    with pytest.raises(FetchError) as failure:
        find_project_links(HttpClient(IndexConfig(index)), "demo")
    assert f"{server.simple}/demo/:" in str(failure.value)
    assert "s3cr" not in f"{failure.value} {failure.value.hint} {everything_cached()}"


@pytest.mark.parametrize(("host", "sent"), [("127.0.0.1", "visit=1"), ("localhost", None)])
def test_a_cookie_goes_back_to_its_own_host_alone(server, client, host, sent):
    with IndexServer() as other:
        other.add(DEMO)
        page = f"{other.simple}/demo/".replace("127.0.0.1", host)
        server.fail("*", status(302, Location=page, Set_Cookie="visit=1; Path=/"))
        assert find_project_links(client, "demo")
        assert [request.headers.get("Cookie") for request in other.requests] == [sent]


@pytest.mark.parametrize("from_netrc", [False, True])
def test_a_login_does_not_follow_a_redirect_to_another_host(server, tmp_path, from_netrc):
    if from_netrc:
        (tmp_path / ".netrc").write_text("machine 127.0.0.1 login ann password s3cr@t\n")
        (tmp_path / ".netrc").chmod(0o600)
    with IndexServer() as other:
        other.add(DEMO)
        server.fail("*", redirect(f"{other.simple}/demo/".replace("127.0.0.1", "localhost")))
        index = server.simple if from_netrc else with_login(server.simple)
        assert find_project_links(HttpClient(IndexConfig(index)), "demo")
    assert server.requests[0].headers["Authorization"] == "Basic YW5uOnMzY3JAdA=="
    assert "Authorization" not in other.requests[0].headers


def test_two_indexes_of_one_server_keep_their_own_logins(server):
    first, second = with_login(f"{server.url}/a", "a:1"), with_login(f"{server.url}/b", "b:2")
    client = HttpClient(IndexConfig(first, (second,)))
    for name in ("one", "two"):
        find_project_links(client, name)
    sent = {(request.path[1], request.headers["Authorization"]) for request in server.requests}
    assert sent == {("a", "Basic YTox"), ("b", "Basic Yjoy")}


@pytest.mark.parametrize("setting", ["http_proxy", "PIP_PROXY", ".condarc"])
def test_a_proxy_carries_the_request(server, monkeypatch, tmp_path, setting):
    for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name)
    with IndexServer() as proxy:
        proxy.add(DEMO)
        if setting == ".condarc":
            (tmp_path / setting).write_text(f"proxy_servers:\n  http: {with_login(proxy.url)}\n")
        else:
            monkeypatch.setenv(setting, with_login(proxy.url))
        assert find_project_links(HttpClient(IndexConfig(server.simple)), "demo")
    assert not server.requests
    assert "Proxy-Authorization" in proxy.requests[0].headers


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("no openssl to make a certificate")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem"
        " -out ca.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "ca.pem"


@pytest.fixture
def secure(certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_name("key.pem"))
    with IndexServer(tls=context) as running:
        running.add(DEMO)
        yield running


@pytest.mark.parametrize(
    "variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "CONDA_SSL_VERIFY"]
)
def test_a_ca_bundle_is_trusted(secure, certificate, monkeypatch, variable):
    monkeypatch.setenv(variable, str(certificate))
    assert find_project_links(HttpClient(IndexConfig(secure.simple)), "demo")


def test_an_unknown_certificate_is_refused_with_the_remedy(secure):
    with pytest.raises(FetchError, match="certificate is not trusted") as failure:
        find_project_links(HttpClient(IndexConfig(secure.simple)), "demo")
    assert "SSL_CERT_FILE" in failure.value.hint


def test_a_missing_ca_bundle_is_named(secure, monkeypatch, tmp_path):
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "gone.pem"))
    with pytest.raises(InputError, match=r"pip's cert names the CA bundle .*gone\.pem"):
        find_project_links(HttpClient(IndexConfig(secure.simple)), "demo")


def test_https_is_not_left_for_http(secure, server, certificate, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    secure.fail("*", redirect(f"{server.simple}/demo/"))
    with pytest.raises(FetchError, match="from https to plain http"):
        find_project_links(HttpClient(IndexConfig(secure.simple)), "demo")
    assert not server.requests
