"""Access control, on a server that each test starts on loopback."""

import re

import pytest

import oddhum
from oddhum.service.web import alarm_pages, api, pages

PASSWORD, TOKEN = "correct horse", "read-only-token"
ROUTES = [
    (method, re.sub(r"\{.*?\}", "1", route.path))
    for module in (api, pages, alarm_pages)
    for route in module.router.routes
    for method in route.methods
]


@pytest.fixture
def protected_client(site, monkeypatch):
    monkeypatch.setenv("ODDHUM_PASSWORD", PASSWORD)
    monkeypatch.setenv("ODDHUM_TOKEN", TOKEN)
    with site.add_machine().serve() as client:
        yield client


def create_bearer_header(secret):
    return {"Authorization": f"Bearer {secret}"}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", ""])
def test_public_address_requires_a_password(host, monkeypatch, tmp_path):
    """The site file is absent, so no socket is opened even if the check fails."""
    monkeypatch.delenv("ODDHUM_PASSWORD", raising=False)
    with pytest.raises(oddhum.InputError, match="ODDHUM_PASSWORD"):
        oddhum.serve(tmp_path / "absent.toml", host=host)
    monkeypatch.setenv("ODDHUM_PASSWORD", "short")
    with pytest.raises(oddhum.InputError, match="at least 8 characters"):
        oddhum.serve(tmp_path / "absent.toml", host=host)


def test_every_route_requires_credentials(protected_client):
    assert len(ROUTES) > 15
    for method, path in ROUTES:
        response = protected_client.request(method, path)
        assert response.status_code == 401 or response.headers["location"].startswith("/login?")


def test_token_only_reads_endpoints(protected_client):
    def get_status(method, path, secret):
        headers = create_bearer_header(secret)
        return protected_client.request(method, path, headers=headers).status_code

    assert get_status("GET", "/metrics", TOKEN) == get_status("GET", "/", PASSWORD) == 200
    assert get_status("GET", "/alarms/1/clips/0", TOKEN) == 401
    assert get_status("POST", "/machines/pump/mute", TOKEN) == 401


def test_failed_attempts_are_rate_limited(protected_client):
    responses = [
        *(protected_client.post("/login", data={"password": "incorrect"}) for _ in range(4)),
        protected_client.get("/metrics", headers=create_bearer_header("incorrect")),
        protected_client.post("/login", data={"password": PASSWORD}),
        protected_client.get("/metrics", headers=create_bearer_header(TOKEN)),
    ]
    assert [response.status_code for response in responses] == [401] * 5 + [429] * 2


def test_login_redirects_locally_and_logout_revokes_the_session(protected_client):
    form = {"password": PASSWORD, "next": "//other.example/"}
    assert protected_client.post("/login", data=form).headers["location"] == "/"
    assert protected_client.get("/api/machines").status_code == 200
    protected_client.post("/logout")
    assert protected_client.cookies
    assert protected_client.get("/api/machines").status_code == 401


def test_loopback_server_refuses_other_hosts_origins_and_paths(site):
    def post_mute(**headers):
        return client.post("/machines/pump/mute", data={"hours": 1}, headers=headers).status_code

    with site.add_machine().serve() as client:
        for host in "other.example", "localhost.other.example", "[":
            assert client.get("/api/machines", headers={"Host": host}).status_code == 403
        assert client.get("/", headers={"Host": "localhost:1"}).status_code == 200
        assert post_mute(Origin="http://other.example") == post_mute(Origin="null") == 403
        assert post_mute(**{"Sec-Fetch-Site": "same-site", "Sec-Fetch-Mode": "navigate"}) == 403
        assert "muted for" not in client.get("/log").text
        assert post_mute(Origin=str(client.base_url)) == 303
        link_headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate"}
        assert client.get("/inbox", headers=link_headers).status_code == 200
        assert client.post("/login", content=b"x" * 20_000).status_code == 413
        assert client.get("/static/%2e%2e/app.py").status_code == 404
        assert client.get(f"/alarms/{2**70}").status_code == 422
        assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]
