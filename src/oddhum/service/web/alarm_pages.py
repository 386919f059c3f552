"""The alarm page, its evidence and recordings, and the actions on it."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Depends, Form, HTTPException, Request, Response
from fastapi.responses import FileResponse

from oddhum.service.actions import UserActions
from oddhum.service.evidence import create_alarm_evidence, find_alarm_clips
from oddhum.service.storage.alarms import ActionKind
from oddhum.service.web.rendering import (
    CurrentAlarm,
    CurrentMachine,
    CurrentSite,
    RowId,
    redirect_locally,
    render_page,
    render_template,
)
from oddhum.service.web.security import get_client_address

_MAX_MUTE_HOURS, _MAX_ACTION_COUNT = 30 * 24, 50

router = APIRouter()


async def get_user_actions(request: Request, site: CurrentSite) -> UserActions:
    return UserActions(site, get_client_address(request))


Actions = Annotated[UserActions, Depends(get_user_actions)]
ReturnPath = Annotated[str, Form(alias="next")]


@router.get("/alarms/{alarm_id}")
def show_alarm(request: Request, site: CurrentSite, alarm: CurrentAlarm) -> Response:
    machine = site.machines_by_id[alarm.machine_id]
    clips = find_alarm_clips(machine, alarm)
    has_taught = alarm.review in (ActionKind.UPDATE, ActionKind.LABEL)
    return render_page(
        request,
        "alarm.html",
        alarm=alarm,
        machine=machine,
        clips=clips,
        can_teach=clips and machine.model and not has_taught,
        mute=site.alarm_log.get_active_mutes().get(machine.id),
        actions=site.alarm_log.get_alarm_actions(alarm.id, _MAX_ACTION_COUNT),
    )


@router.get("/alarms/{alarm_id}/evidence")
def show_evidence(site: CurrentSite, alarm: CurrentAlarm) -> Response:
    evidence = create_alarm_evidence(site.machines_by_id[alarm.machine_id], alarm)
    return render_template("evidence.html", evidence=evidence)


@router.get("/alarms/{alarm_id}/clips/{index}")
def download_clip(site: CurrentSite, alarm: CurrentAlarm, index: int) -> Response:
    """A clip is selected by index, so no part of a request becomes part of a path."""
    clips = find_alarm_clips(site.machines_by_id[alarm.machine_id], alarm)
    if not 0 <= index < len(clips):
        raise HTTPException(HTTPStatus.NOT_FOUND, "There is no such recording.")
    return FileResponse(clips[index], media_type="audio/wav")


@router.post("/alarms/{alarm_id}/acknowledge")
def acknowledge_alarm(
    actions: Actions, alarm: CurrentAlarm, return_path: ReturnPath = "/inbox"
) -> Response:
    actions.acknowledge_alarm(alarm)
    return redirect_locally(return_path)


@router.get("/alarms/{alarm_id}/update")
def preview_update(request: Request, actions: Actions, alarm: CurrentAlarm) -> Response:
    machine = actions.site.machines_by_id[alarm.machine_id]
    preview = actions.preview_update(alarm)
    return render_page(request, "update.html", alarm=alarm, machine=machine, preview=preview)


@router.post("/alarms/{alarm_id}/update")
def update_model(
    actions: Actions, alarm: CurrentAlarm, force: Annotated[bool, Form()] = False
) -> Response:
    actions.update_model(alarm, force=force)
    return redirect_locally(f"/alarms/{alarm.id}")


@router.post("/alarms/{alarm_id}/label")
def label_fault(actions: Actions, alarm: CurrentAlarm, fault: Annotated[str, Form()]) -> Response:
    actions.label_fault(alarm, fault.strip())
    return redirect_locally(f"/alarms/{alarm.id}")


@router.post("/machines/{name:path}/mute")
def mute_machine(
    actions: Actions,
    machine: CurrentMachine,
    hours: Annotated[float, Form(gt=0, le=_MAX_MUTE_HOURS)],
    return_path: ReturnPath = "/",
) -> Response:
    actions.mute_machine(machine, hours)
    return redirect_locally(return_path)


@router.post("/actions/{action_id}/undo")
def undo_action(actions: Actions, action_id: RowId, return_path: ReturnPath = "/log") -> Response:
    actions.undo_action(action_id)
    return redirect_locally(return_path)
