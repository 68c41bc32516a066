"""A small photo search service: upload, search, get and thumbnail. It has no logins.

pip install fastapi gunicorn uvicorn-worker
gunicorn examples.service:app --preload --workers 2 -k uvicorn_worker.UvicornWorker

curl -T shoe.jpg 'localhost:8000/photos/sku-1?brand=acme&price=30'
curl 'localhost:8000/search?query=a+red+shoe&brand=acme'
"""

import logging
import os
from contextlib import asynccontextmanager
from threading import Thread
from typing import Annotated

import torch
from fastapi import Body, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import JSONResponse

import mmsearch
from mmsearch.photos.decoding.decode import load_image

PUBLIC_FIELDS = ("brand", "price")

photos = mmsearch.Collection(os.environ.get("MMSEARCH_COLLECTION", "indexes/service"))
# On a CPU, --preload loads the model once, and the workers share its memory. CUDA does not survive
# a fork, so there only the workers load it. Counting the GPUs does not start CUDA.
if not torch.cuda.device_count():
    photos.warm_up()


@asynccontextmanager
async def in_each_worker(app: FastAPI):
    Thread(target=photos.warm_up).start()  # gunicorn would end a worker that starts slowly
    yield


app = FastAPI(lifespan=in_each_worker)

# FastAPI runs these plain functions on a pool of threads, which may all share one Collection.


@app.put("/photos/{name}")
def upload(
    name: str,
    image: Annotated[bytes, Body(media_type="image/*")],
    brand: str | None = None,
    price: float | None = None,
):
    # Only the pixels are kept. A search could reveal where or when the file says it was taken.
    pixels, fields = load_image(image, min_side=512), {"brand": brand, "price": price}
    photos.add_images(pixels, ids=name, metadata=fields, thumbnails=True)
    return public(find(name))


@app.get("/search")
def search(query: str, k: Annotated[int, Query(le=100)] = 10, brand: str | None = None):
    where = None if brand is None else {"brand": brand}
    hits = photos.search(query, k=k, where=where) if len(photos) else []
    return [public(hit) for hit in hits]


@app.get("/photos/{name}")
def get(name: str):
    return public(find(name))


@app.get("/photos/{name}/thumbnail")
def thumbnail(name: str):
    return Response(find(name).thumbnail, media_type="image/jpeg")


@app.exception_handler(mmsearch.MMSearchError)
def explain(request: Request, error: mmsearch.MMSearchError):
    if isinstance(error, mmsearch.InputError | mmsearch.PhotoError):
        return JSONResponse({"detail": str(error)}, 400)
    logging.error("%s", error)  # it may name the server's folders or its database
    return JSONResponse({"detail": "The collection cannot be used now."}, 503)


def public(hit: mmsearch.Hit) -> dict:
    """What anyone may see. `hit.to_dict()` would add a photo's path, GPS position and more."""
    fields = {name: hit.metadata[name] for name in PUBLIC_FIELDS if name in hit.metadata}
    return {"id": hit.id, "score": hit.score, "metadata": fields}


def find(name: str) -> mmsearch.Hit:
    if not len(photos) or not (hits := photos.get(name)):
        raise HTTPException(404, f"There is no photo {name!r}.")
    return hits[0]
