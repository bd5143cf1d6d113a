"""A FastAPI service on a free port of loopback, which it prints. `shop_api.py LOG` notes each request's headers."""

import collections
import json
import socket
import sys
from email.utils import formatdate
from typing import Annotated, Any, Optional

import uvicorn
from fastapi import Body, Cookie, FastAPI, Form, Header, HTTPException, Query, Request, Response, UploadFile
from fastapi.responses import RedirectResponse
from pydantic import BaseModel

app = FastAPI(description="Sells tea.", generate_unique_id_function=lambda route: route.name)
attempts: "collections.Counter[str]" = collections.Counter()


class Category(BaseModel):
    name: str
    parent: Optional["Category"] = None
    children: list["Category"] = []


class Note(BaseModel):
    id: Optional[int] = None
    title: str
    body: str = ""


@app.middleware("http")
async def note_request(request: Request, proceed: Any) -> Any:
    with open(sys.argv[1], "a") as log:
        print(request.method, request.url.path, json.dumps(dict(request.headers)), file=log)
    return await proceed(request)


@app.get("/orders/{id}", summary="Look up one purchase")
def get_order(
    id: str,
    tag: Annotated[list[str], Query()] = [],  # noqa: B006
    paid: Optional[bool] = None,
    x_trace: Annotated[Optional[str], Header()] = None,
    basket: Annotated[Optional[str], Cookie()] = None,
) -> Any:
    if id == "missing":
        raise HTTPException(404, "no such order")
    return [id, tag, paid, x_trace, basket]


@app.delete("/orders/{id}", status_code=204)
def cancel_order(id: str) -> None:
    pass


@app.post("/categories")
def add_category(category: Category) -> Category:
    return category


@app.put("/notes/{id}")
def put_note(id: int, note: Note) -> Any:
    return [id, note.model_dump(exclude_unset=True)]


@app.post("/sum")
def add_up(numbers: Annotated[list[int], Body()]) -> Any:
    return {"result": sum(numbers)}


@app.post("/login")
def log_in(user: Annotated[str, Form()], roles: Annotated[list[str], Form()]) -> Any:
    return [user, roles]


@app.post("/photos")
async def upload(photos: list[UploadFile], caption: Annotated[str, Form()]) -> Any:
    return [caption, *[[photo.filename, photo.content_type, list(await photo.read())] for photo in photos]]


@app.post("/report")
async def file_report(report: UploadFile, purpose: Annotated[str, Form(description="What the file is for")]) -> Any:
    return [purpose, report.filename, (await report.read()).decode()]


@app.get("/download", response_class=Response)
def download(media_type: str, content: str) -> Response:
    return Response(bytes.fromhex(content), headers={"content-type": media_type, "x-page": "2"})


@app.get("/busy/{wait}")
def busy(wait: str) -> Response:
    attempts[wait] += 1
    if attempts[wait] > 2:
        return Response(str(attempts[wait]), media_type="application/json")
    return Response("slow down", 429, {"retry-after": formatdate(usegmt=True) if wait == "date" else wait})


@app.get("/elsewhere")
def elsewhere(to: str) -> RedirectResponse:
    return RedirectResponse(to)


@app.get("/mirror")
def mirror(request: Request, status: int = 200) -> Response:
    return Response(json.dumps(dict(request.headers)), status, media_type="application/json")


listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
