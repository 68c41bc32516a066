"""A small photo search service: upload, search, get and thumbnail. It has no logins.

pip install fastapi gunicorn uvicorn-worker
gunicorn examples.service:app --preload --workers 2 -k uvicorn_worker.UvicornWorker

curl -T shoe.jpg 'localhost:8000/photos/sku-1?brand=acme&price=30'
curl 'localhost:8000/search?query=a+red+shoe&brand=acme'
"""

import os
from typing import Annotated

from fastapi import Body, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse

import mmsearch

photos = mmsearch.Collection(os.environ.get("MMSEARCH_COLLECTION", "indexes/service"))
photos.warm_up()  # with --preload, once: the workers share the model's memory
app = FastAPI()

# FastAPI runs these plain functions on a pool of threads, which may all share one Collection.


@app.put("/photos/{name}")
def upload(
    name: str,
    image: Annotated[bytes, Body(media_type="image/*")],
    brand: str | None = None,
    price: float | None = None,
):
    fields = {"brand": brand, "price": price}
    report = photos.add_images(image, ids=name, metadata=fields, thumbnails=True)
    if report.skipped:
        raise HTTPException(400, report.skipped[0][1])
    return find(name).to_dict()


@app.get("/search")
def search(query: str, k: Annotated[int, Query(le=100)] = 10, brand: str | None = None):
    where = None if brand is None else {"brand": brand}
    hits = photos.search(query, k=k, where=where) if len(photos) else []
    return [hit.to_dict() for hit in hits]


@app.get("/photos/{name}")
def get(name: str):
    return find(name).to_dict()


@app.get("/photos/{name}/thumbnail")
def thumbnail(name: str):
    return Response(find(name).thumbnail, media_type="image/jpeg")


@app.exception_handler(mmsearch.MMSearchError)
def explain(request: Request, error: mmsearch.MMSearchError):
    status = 400 if isinstance(error, mmsearch.InputError) else 503
    return JSONResponse({"detail": str(error)}, status)


def find(name: str) -> mmsearch.Hit:
    if not len(photos) or not (hits := photos.get(name)):
        raise HTTPException(404, f"There is no photo {name!r}.")
    return hits[0]
