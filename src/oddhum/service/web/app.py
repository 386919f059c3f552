"""The ASGI application: its routes, middleware and error responses."""

from functools import partial
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from oddhum.service.site import Site
from oddhum.service.web import alarm_pages, api, login, pages
from oddhum.service.web.rendering import render_template
from oddhum.service.web.security import MACHINE_READABLE_PATHS, AccessControl
from oddhum.support.errors import OddhumError


def create_app(site: Site, access: AccessControl) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.state.site, app.state.access = site, access
    for module in api, pages, alarm_pages, login:
        app.include_router(module.router)
    app.mount("/static", StaticFiles(packages=[("oddhum.service.web", "static")]))
    app.middleware("http")(partial(access.guard_request, render_error=render_error))
    for error_type in HTTPException, RequestValidationError, OddhumError, OSError, Exception:
        app.add_exception_handler(error_type, render_error)
    return app


def render_error(request: Request, error: Exception) -> Response:
    """Return JSON for an endpoint and a page otherwise. Neither shows anything of the site."""
    headers = None
    match error:
        case HTTPException():
            status, message, headers = HTTPStatus(error.status_code), error.detail, error.headers
        case RequestValidationError():
            status = HTTPStatus.UNPROCESSABLE_CONTENT
            message = "; ".join(f"{item['loc'][-1]}: {item['msg']}" for item in error.errors())
        case OddhumError() | OSError():
            status, message = HTTPStatus.CONFLICT, str(error)
        case _:
            status, message = HTTPStatus.INTERNAL_SERVER_ERROR, "The server's log has the cause."
    if request.scope["path"].startswith(MACHINE_READABLE_PATHS):
        return JSONResponse({"detail": message}, status, headers)
    title = "Nothing was changed" if status == HTTPStatus.CONFLICT else status.phrase
    return render_template("error.html", status, headers, title=title, message=message)
