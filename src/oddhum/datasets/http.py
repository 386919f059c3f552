"""HTTP GET with retries, and downloads that resume after a dropped connection."""

import logging
import urllib.request
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path
from typing import override
from urllib.parse import unquote

import urllib3
from urllib3.exceptions import HTTPError, ProtocolError, ReadTimeoutError, SSLError

from oddhum.support.errors import name_file_in_errors
from oddhum.support.version import VERSION

CHUNK_BYTES = 1 << 20
_TIMEOUT_SECONDS = 60
# Zenodo throttles clients that send the default User-Agent of their HTTP library.
_HEADERS = frozendict({"User-Agent": f"oddhum/{VERSION}"})

_logger = logging.getLogger(__name__)


class _LoggedRetry(urllib3.Retry):
    @override
    def sleep(self, response: urllib3.BaseHTTPResponse | None = None) -> None:
        cause = f"HTTP {response.status}" if response else "connection error"
        _logger.warning("Request failed (%s); retrying.", cause)
        super().sleep(response)


# The backoff sums to over a minute, which is the period of Zenodo's rate limit. A host that
# cannot be reached at all fails sooner. `Retry-After` takes precedence over the backoff.
_RETRY = _LoggedRetry(
    total=8, connect=2, backoff_factor=1, backoff_max=60, status_forcelist=(429, 500, 502, 503, 504)
)


def fetch_json(url: str) -> object:
    """Return the parsed JSON body of `url`.

    Raises:
        HTTPError: The request failed after all retries.
        ValueError: The body is not JSON.
    """
    return _send_request(url, {}, stream=False).json()


def resume_download(url: str, path: Path, size_bytes: int) -> Iterator[None]:
    """Append to `path` until it has `size_bytes`, and yield after each chunk.

    Raises:
        HTTPError: The request failed, or repeated attempts received no new data.
    """
    retry, max_offset = _RETRY, 0
    path.touch()
    while (offset := path.stat().st_size) < size_bytes:
        if offset > max_offset:
            retry, max_offset = _RETRY, offset
        headers = {"Range": f"bytes={offset}-"} if offset else {}
        try:
            with _send_request(url, headers, stream=True) as response:
                mode = "ab" if response.status == HTTPStatus.PARTIAL_CONTENT else "wb"
                with name_file_in_errors(path), path.open(mode) as file:
                    for chunk in response.stream(CHUNK_BYTES):
                        file.write(chunk)
                        yield
            if path.stat().st_size < size_bytes:
                raise ProtocolError(f"the response ended before {size_bytes} bytes")
        except (ProtocolError, ReadTimeoutError, SSLError) as error:
            # urllib3 retries a request only until the response headers have arrived.
            retry = retry.increment("GET", url, error=error)
            retry.sleep()


def _send_request(url: str, headers: dict[str, str], *, stream: bool) -> urllib3.BaseHTTPResponse:
    response = _create_pool_manager(urllib3.util.parse_url(url)).request(
        "GET",
        url,
        headers={**_HEADERS, **headers},
        retries=_RETRY,
        timeout=_TIMEOUT_SECONDS,
        preload_content=not stream,
    )
    if response.status >= HTTPStatus.BAD_REQUEST:
        response.close()
        raise HTTPError(f"HTTP {response.status} {response.reason}")
    return response


def _create_pool_manager(url: urllib3.util.Url) -> urllib3.PoolManager:
    """Apply `https_proxy`, `http_proxy` and `no_proxy`, which urllib3 does not read."""
    proxy_url = urllib.request.getproxies().get(url.scheme or "http")
    if not proxy_url or urllib.request.proxy_bypass(url.host or ""):
        return urllib3.PoolManager()
    credentials = urllib3.util.parse_url(proxy_url).auth
    proxy_headers = urllib3.make_headers(proxy_basic_auth=credentials and unquote(credentials))
    return urllib3.ProxyManager(proxy_url, proxy_headers=proxy_headers)
