"""The site, machine, inbox and log pages."""

from typing import Annotated, NamedTuple

from fastapi import APIRouter, Query, Request, Response

from oddhum.model.summary import get_model_warnings, summarize_model
from oddhum.service.status import MachineStatus, compute_status
from oddhum.service.storage.alarms import AlarmLog
from oddhum.service.web.periods import Period
from oddhum.service.web.rendering import CurrentMachine, CurrentSite, RowId, render_page
from oddhum.service.web.sparklines import Sparkline, get_sparkline
from oddhum.service.worker import MachineWorker

_PAGE_SIZE, _RECENT_COUNT = 50, 10

router = APIRouter()


class _Card(NamedTuple):
    machine: MachineWorker
    status: MachineStatus
    sparkline: Sparkline | None


@router.get("/")
def show_site(request: Request, site: CurrentSite) -> Response:
    statuses = site.get_statuses().items()
    cards = [_Card(machine, status, get_sparkline(machine)) for machine, status in statuses]
    cards.sort(key=lambda card: card.status.state.rank)
    return render_page(request, "site.html", cards=cards, mutes=site.alarm_log.get_active_mutes())


@router.get("/machines/{name:path}")
def show_machine(
    request: Request, site: CurrentSite, machine: CurrentMachine, period: Period = Period.DAY
) -> Response:
    log, model = AlarmLog(site.database, [machine.id]), machine.model
    return render_page(
        request,
        "machine.html",
        machine=machine,
        status=compute_status(machine, log.get_open_trends().get(machine.id)),
        period=period,
        periods=Period,
        model=model and summarize_model(model),
        model_warnings=get_model_warnings(model) if model else [],
        alarms=log.get_alarms(0, 2 * _RECENT_COUNT),
        problems=log.get_problems(_RECENT_COUNT),
        mute=log.get_active_mutes().get(machine.id),
    )


@router.get("/inbox")
def show_inbox(request: Request, site: CurrentSite) -> Response:
    return render_page(
        request,
        "inbox.html",
        alarms=site.alarm_log.get_open_alarms(_PAGE_SIZE),
        problems=site.get_problems(),
        actions=site.alarm_log.get_actions(_RECENT_COUNT // 2),
    )


@router.get("/log")
def show_log(
    request: Request, site: CurrentSite, before: Annotated[RowId | None, Query()] = None
) -> Response:
    actions = site.alarm_log.get_actions(_PAGE_SIZE + 1, before)
    return render_page(
        request,
        "log.html",
        actions=actions[:_PAGE_SIZE],
        has_older_actions=len(actions) > _PAGE_SIZE,
        alarms=site.alarm_log.get_alarms(0, _PAGE_SIZE),
        problems=site.alarm_log.get_problems(_PAGE_SIZE),
    )
