"""`fetch`, against a hub of the tests' own, and once against the real one."""

import hashlib
import os
import re
import shutil
import signal
import ssl
import subprocess
import threading
from pathlib import Path

import pytest
from harness import (
    SOURCE_ROOT,
    TIMEOUT,
    assert_balls,
    failure,
    limit_file_size,
    parse_json,
    run,
    save_balls,
    started,
    tidlinfer,
)
from server import serving

MODEL = (SOURCE_ROOT / "models" / "ball" / "model.onnx").read_bytes()
LABELS = b"ball\n"
MODEL_ROUTE = "/maker/balls/resolve/v1/onnx/model.onnx"
LABELS_ROUTE = "/maker/names/resolve/main/names.txt"
CATALOGUE = f"""
[finder]
task=detection
summary=Finds balls
licence=MIT
repository=maker/balls
revision=v1
file=onnx/model.onnx
sha256={hashlib.sha256(MODEL).hexdigest()}
labels-repository=maker/names
labels-file=names.txt
labels-sha256={hashlib.sha256(LABELS).hexdigest()}
decoder=yolox
channel-order=rgb
mean=0
std=255
fit=letterbox-top-left
pad-value=0
threshold=0.5
"""


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def hub(server, monkeypatch):
    Path("catalogue.ini").write_text(CATALOGUE)
    monkeypatch.setenv("TIDLINFER_CATALOGUE", "catalogue.ini")
    monkeypatch.setenv("HF_ENDPOINT", server.url + "/")
    server.routes = {MODEL_ROUTE: MODEL, LABELS_ROUTE: LABELS}
    return server


def cached():
    return sorted(path.name for path in Path("cache/tidlinfer").rglob("*") if path.is_file())


def fetch(**options):
    done = tidlinfer("fetch", "finder", **options)
    assert not done.stderr
    path = Path(done.stdout.removesuffix("\n"))
    assert path.read_bytes() == MODEL
    return path


def test_list_has_the_embedded_model_and_a_default_detector():
    entries = {entry["name"]: entry for entry in parse_json(tidlinfer("fetch", "--json").stdout)}
    assert entries["ball"]["available"]
    assert [
        e["available"] for e in entries.values() if e["default"] and e["task"] == "detection"
    ] == [False]
    assert [line.split()[0] for line in tidlinfer("fetch").stdout.splitlines()] == [
        "NAME",
        *entries,
    ]
    assert "built in" in tidlinfer("fetch", "ball").stderr
    assert "'unicorn'" in failure("fetch", "unicorn")


def test_fetched_model_runs_by_name(hub):
    assert "tidlinfer fetch finder" in failure("run", "finder", "test:ball")
    fetch()
    assert cached() == ["model.onnx", "names.txt"]
    assert "fetched" in tidlinfer("fetch").stdout
    assert_balls(*run("finder", save_balls("a.png", [(200, 90)])), [(200, 90)])


def test_good_file_is_kept_and_damaged_one_replaced(hub):
    path = fetch()
    fetch()
    assert hub.requests == [MODEL_ROUTE, LABELS_ROUTE]
    path.write_bytes(MODEL[:-1])
    fetch()
    assert hub.requests == [MODEL_ROUTE, LABELS_ROUTE, MODEL_ROUTE]


def redirect(location):
    return lambda request: request.answer(302, b"moved", {"Location": location})


def test_redirect_is_followed(hub):
    hub.routes.update({MODEL_ROUTE: redirect("/store"), "/store": MODEL})
    fetch()


def test_redirect_to_a_file_is_refused(hub):
    Path("local.onnx").write_bytes(MODEL)
    hub.routes[MODEL_ROUTE] = redirect(Path("local.onnx").absolute().as_uri())
    assert "file" in failure("fetch", "finder")
    assert not cached()


def send_half(request):
    request.answer(200, MODEL[:50], {"Content-Length": len(MODEL)})


@pytest.mark.parametrize(
    ("route", "cause"),
    [
        pytest.param(None, "404", id="absent"),
        pytest.param(lambda request: request.answer(403, MODEL), "403", id="forbidden"),
        pytest.param(MODEL[:-1] + b"?", "checksum", id="altered"),
        pytest.param(b"", "checksum", id="empty"),
        pytest.param(send_half, "remaining|missing", id="cut off"),
        pytest.param(redirect(MODEL_ROUTE), "redirects", id="endless redirects"),
        pytest.param(
            lambda request: (
                request.answer(200, MODEL, {"Content-Length": 1 << 40}),
                request.stall(),
            ),
            "limit",
            id="too large",
        ),
    ],
)
def test_failed_download_leaves_nothing(hub, route, cause):
    hub.routes[MODEL_ROUTE] = route
    message = failure("fetch", "finder")
    assert hub.url + MODEL_ROUTE in message and re.search(cause, message)
    assert not cached()


def test_stalled_download_ends(hub):
    hub.routes[MODEL_ROUTE] = lambda request: (send_half(request), request.stall())
    assert re.search("slow|[Tt]ime", failure("fetch", "finder", env={"HF_HUB_DOWNLOAD_TIMEOUT": 1}))
    assert not cached()


def test_full_disk_leaves_nothing(hub):
    assert "cannot write" in failure("fetch", "finder", preexec_fn=limit_file_size(1000))
    assert not cached()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_interrupted_download_leaves_no_model(hub, stop):
    begun = threading.Event()
    hub.routes[MODEL_ROUTE] = lambda request: (send_half(request), begun.set(), request.stall())
    with started("fetch", "finder") as process:
        assert begun.wait(TIMEOUT)
        process.send_signal(stop)
        assert process.wait() != 0
    assert "model.onnx" not in cached() if stop == signal.SIGKILL else not cached()
    hub.routes[MODEL_ROUTE] = MODEL
    fetch()


def test_proxy_is_used(hub):
    with serving() as proxy:
        proxy.routes = {hub.url + route: body for route, body in hub.routes.items()}
        fetch(env={"http_proxy": proxy.url, "no_proxy": None, "NO_PROXY": None})
    assert not hub.requests


def test_certificate_must_be_trusted(hub):
    if not shutil.which("openssl"):
        pytest.skip("openssl is needed to make a certificate")
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -keyout key.pem"
    names = "-out own.pem -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), *names.split()], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("own.pem", "key.pem")
    with serving(tls) as secure:
        secure.routes = hub.routes
        env = {"HF_ENDPOINT": secure.url, "CURL_CA_BUNDLE": None, "REQUESTS_CA_BUNDLE": None}
        assert "certificate" in failure("fetch", "finder", env=env)
        fetch(env={**env, "SSL_CERT_FILE": "own.pem"})


def test_real_hub():
    with started("fetch", "yunet") as process:
        path, message = process.communicate()
    if re.search(
        r"error: (40[1347]|429|5\d\d)|resolve \w+:|[Cc]onnect|[Tt]ime|slow|certificate", message
    ):
        pytest.skip(f"the hub refuses or cannot be reached: {message}")
    assert process.returncode == 0 and os.path.isfile(path.strip()), message
    (line,) = run("yunet", save_balls("empty.png", []))
    assert line["inferred"] and not line["objects"]
