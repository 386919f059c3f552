"""Signing in and out."""

from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response

from oddhum.service.web.rendering import redirect_locally, render_template
from oddhum.service.web.security import SESSION_SECONDS, get_cookie_name

router = APIRouter()


@router.get("/login")
async def show_login(
    request: Request, return_path: Annotated[str, Query(alias="next")] = "/"
) -> Response:
    if not request.app.state.access.password:
        return redirect_locally(return_path)
    return render_template("login.html", return_path=return_path, has_failed=False)


@router.post("/login")
async def sign_in(
    request: Request,
    password: Annotated[str, Form()] = "",
    return_path: Annotated[str, Form(alias="next")] = "/",
) -> Response:
    session_id = request.app.state.access.create_session(request, password)
    if not session_id:
        return render_template(
            "login.html", HTTPStatus.UNAUTHORIZED, return_path=return_path, has_failed=True
        )
    response = redirect_locally(return_path)
    response.set_cookie(
        get_cookie_name(request),
        session_id,
        max_age=SESSION_SECONDS,
        secure=request.scope["scheme"] == "https",
        httponly=True,
        samesite="lax",
    )
    return response


@router.post("/logout")
async def sign_out(request: Request) -> Response:
    request.app.state.access.delete_session(request)
    return redirect_locally("/login")
