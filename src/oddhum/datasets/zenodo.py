"""Download of MIMII and the DCASE development sets from their Zenodo records."""

import hashlib
import logging
import re
import shutil
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

from urllib3.exceptions import HTTPError

from oddhum.datasets import DEFAULT_SERVER, http
from oddhum.support.errors import InputError, OddhumError, name_file_in_errors
from oddhum.support.progress import ProgressCallback, ignore_progress
from oddhum.support.text import format_count
from oddhum.support.types import StrPath

# The DCASE records are those that the official baseline downloads.
RECORD_IDS = frozendict(
    mimii=3384388,
    dcase2020=3678171,
    dcase2021=4562016,
    dcase2022=6355122,
    dcase2023=7882613,
    dcase2024=10902294,
    dcase2025=15097779,
    dcase2026=19336329,
)

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Archive:
    """A zip file of a record. `checksum` is such as "md5:<hexadecimal digest>"."""

    name: str
    url: str
    checksum: str
    size_bytes: int

    @property
    def part(self) -> str:
        """The content's name: "fan" for `dev_data_fan.zip` or a revised `dev_fan_r2.zip`."""
        return re.sub(r"^dev_(data_)?|(_r\d+)?\.zip$", "", self.name)


@dataclass(frozen=True)
class _Record:
    title: str
    license: str
    page_url: str
    archives: tuple[_Archive, ...]


def download_dataset(
    name: str,
    *,
    out: StrPath,
    only: str | Sequence[str] | None = None,
    server: str = DEFAULT_SERVER,
    progress: ProgressCallback = ignore_progress,
) -> list[Path]:
    """Download, verify and extract a data set. A repeated call resumes. The license is logged.

    Args:
        name: "mimii", or "dcase2020" to "dcase2026".
        out: The data set is extracted into `out/name`.
        only: Machine types ("fan"), noise levels ("0_dB") or both ("0_dB_fan"). By default all.
        server: The URL of Zenodo or of a mirror.

    Returns:
        The directory of each selected archive.

    Raises:
        InputError: `name` or a part in `only` is unknown.
        OddhumError: The download failed after retries, or the checksum differs.
    """
    record = _fetch_record(name, server.rstrip("/"))
    archives = _select_archives(record.archives, [only] if isinstance(only, str) else only or [])
    _logger.info(
        "%s\nLicence: %s. For the terms and credit, see %s\n%s, %.1f GB before extraction.",
        record.title,
        record.license,
        record.page_url,
        format_count(len(archives), "archive"),
        sum(archive.size_bytes for archive in archives) / 1e9,
    )
    directory = Path(out).expanduser() / name
    return [_install_archive(archive, directory, progress) for archive in archives]


def _fetch_record(name: str, server: str) -> _Record:
    if name not in RECORD_IDS:
        raise InputError(f"unknown data set {name!r}; choose from {', '.join(RECORD_IDS)}")
    page_url = f"{server}/records/{RECORD_IDS[name]}"
    try:
        body: Any = http.fetch_json(f"{server}/api/records/{RECORD_IDS[name]}")
        archives = tuple(
            _Archive(file["key"], file["links"]["self"], file["checksum"], int(file["size"]))
            for file in sorted(body["files"], key=lambda file: file["key"])
            if re.fullmatch(r"[\w-]+\.zip", file["key"])  # the key becomes a local path
        )
        if not archives:
            raise ValueError("no zip files")
        license_id = body["metadata"].get("license", {}).get("id", "not stated")
        return _Record(body["metadata"]["title"], license_id, page_url, archives)
    except (HTTPError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise OddhumError(
            f"could not read the record ({type(error).__name__}: {error}). "
            f"Try again later, or download manually from {page_url}"
        ) from error


def _select_archives(archives: Sequence[_Archive], parts: Sequence[str]) -> list[_Archive]:
    selected = set()
    for part in parts:
        matches = {a for a in archives if f"_{part}_".lower() in f"_{a.part}_".lower()}
        if not matches:
            choices = ", ".join(archive.part for archive in archives)
            raise InputError(f"the record has no part {part!r}; choose from {choices}")
        selected |= matches
    return [archive for archive in archives if archive in selected or not parts]


def _install_archive(archive: _Archive, directory: Path, progress: ProgressCallback) -> Path:
    """Return the archive's directory, which exists only after a complete extraction."""
    target = directory / archive.part
    if target.is_dir():
        return target
    directory.mkdir(parents=True, exist_ok=True)
    zip_path = directory / f".{archive.name}.part"
    try:
        _download_archive(archive, zip_path, progress)
        _verify_checksum(zip_path, archive.checksum)
        _extract_archive(zip_path, target, progress)
    except (HTTPError, ValueError, zipfile.BadZipFile) as error:
        raise OddhumError(f"{archive.name}: {error}; run the command again to resume") from error
    zip_path.unlink()
    return target


def _download_archive(archive: _Archive, zip_path: Path, progress: ProgressCallback) -> None:
    missing_bytes = archive.size_bytes - (zip_path.stat().st_size if zip_path.exists() else 0)
    required_bytes = missing_bytes + archive.size_bytes  # the extracted files are no smaller
    if shutil.disk_usage(zip_path.parent).free < required_bytes:
        raise OddhumError(
            f"{archive.name} requires over {required_bytes / 1e9:.1f} GB free in {zip_path.parent}"
        )
    chunks = http.resume_download(archive.url, zip_path, archive.size_bytes)
    for _ in progress(
        chunks, f"Downloading {archive.name}", ceil(missing_bytes / http.CHUNK_BYTES)
    ):
        pass


def _verify_checksum(path: Path, checksum: str) -> None:
    """Delete a file that differs, so that the next attempt does not resume it."""
    algorithm, _, expected = checksum.partition(":")
    with path.open("rb") as file:
        actual = hashlib.file_digest(file, algorithm).hexdigest()
    if actual != expected:
        path.unlink()
        raise ValueError(f"{algorithm} checksum {actual} does not match the record's {expected}")


def _extract_archive(zip_path: Path, target: Path, progress: ProgressCallback) -> None:
    staging_directory = target.with_name(f".{target.name}.part")
    shutil.rmtree(staging_directory, ignore_errors=True)
    try:
        with name_file_in_errors(target), zipfile.ZipFile(zip_path) as archive:
            for member in progress(members := archive.namelist(), "Extracting", len(members)):
                archive.extract(member, staging_directory)
        # A DCASE archive contains one directory with the target's name; `0_dB_fan` contains `fan`.
        nested_directory = staging_directory / target.name
        (nested_directory if nested_directory.is_dir() else staging_directory).rename(target)
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)
