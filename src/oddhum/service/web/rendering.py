"""The template environment, and what every page shares."""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cache
from http import HTTPStatus
from typing import Annotated
from urllib.parse import quote

from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined
from pydantic import Field

from oddhum.monitor.events import format_time
from oddhum.report.filters import TEMPLATE_FILTERS
from oddhum.service.site import Site
from oddhum.service.storage.alarms import AlarmRecord
from oddhum.service.worker import MachineWorker

_UNITS = (("d", 86_400), ("h", 3600), ("min", 60))


async def get_site(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


CurrentSite = Annotated[Site, Depends(get_site)]


async def get_machine(name: str, site: CurrentSite) -> MachineWorker:
    if name not in site.machines_by_name:
        raise HTTPException(HTTPStatus.NOT_FOUND, f"There is no machine named {name!r}.")
    return site.machines_by_name[name]


def get_alarm(alarm_id: RowId, site: CurrentSite) -> AlarmRecord:
    if alarm := site.alarm_log.get_alarm(alarm_id):
        return alarm
    raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such alarm; it may have expired.")


RowId = Annotated[int, Field(ge=0, lt=2**63)]
CurrentMachine = Annotated[MachineWorker, Depends(get_machine)]
CurrentAlarm = Annotated[AlarmRecord, Depends(get_alarm)]


def format_timestamp(seconds: float) -> str:
    """Return ISO 8601 in UTC, as in events."""
    return format_time(datetime.fromtimestamp(seconds, UTC))


def format_coarse_duration(seconds: float) -> str:
    unit, size = next((pair for pair in _UNITS if seconds >= 2 * pair[1]), ("s", 1))
    return f"{max(seconds, 0) / size:.0f} {unit}"


def get_machine_path(machine: MachineWorker) -> str:
    return f"/machines/{quote(machine.name, safe='')}"


@cache
def _get_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("oddhum.service.web"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        **TEMPLATE_FILTERS,
        "age": lambda seconds: f"{format_coarse_duration(time.time() - seconds)} ago",
        "decimal": lambda value: "–" if value is None else f"{value:.1f}",
        "duration": format_coarse_duration,
        "machine_path": get_machine_path,
        "timestamp": format_timestamp,
    }
    return environment


def render_template(
    name: str,
    status: int = HTTPStatus.OK,
    headers: Mapping[str, str] | None = None,
    **context: object,
) -> HTMLResponse:
    """Render a template that shows nothing of the site but what is in `context`."""
    return HTMLResponse(_get_environment().get_template(name).render(context), status, headers)


def render_page(request: Request, name: str, **context: object) -> HTMLResponse:
    """Render a template that extends page.html."""
    site: Site = request.app.state.site
    shared = {
        "request": request,
        "site": site,
        "open_count": site.alarm_log.count_open_alarms() + len(site.get_problems()),
        "has_login": bool(request.app.state.access.password),
    }
    return HTMLResponse(_get_environment().get_template(name).render(shared | context))


def redirect_locally(path: str) -> RedirectResponse:
    """Redirect to `path` if it is on this server, and otherwise to the site page."""
    is_local = path.startswith("/") and not path.startswith(("//", "/\\"))
    return RedirectResponse(path if is_local else "/", HTTPStatus.SEE_OTHER)
