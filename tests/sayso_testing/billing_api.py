"""An example billing API on FastAPI, which also writes its OpenAPI document."""

from typing import Annotated, Literal

from fastapi import Depends, FastAPI, Form, Header, HTTPException, Query
from pydantic import BaseModel, Field

TOKEN = "example-billing-token"


class Order(BaseModel):
    id: int
    total: int
    status: Literal["open", "paid"] = "paid"


class Refund(BaseModel):
    amount: int = Field(gt=0, description="In cents.")
    notify: bool = True


class Customer(BaseModel):
    id: str
    name: str
    parent: "Customer | None" = None


class CustomerChange(BaseModel):
    name: str | None = None
    active: bool = True


def signed_in(authorization: Annotated[str, Header()]):
    if authorization != f"Bearer {TOKEN}":
        raise HTTPException(401, "Unknown token.")


app = FastAPI(dependencies=[Depends(signed_in)], generate_unique_id_function=lambda route: route.name)


@app.get("/orders")
def list_orders(ids: Annotated[list[int] | None, Query()] = None, limit: int = 10) -> list[Order]:
    return [Order(id=id, total=120) for id in (ids or [])[:limit]]


@app.get("/orders/{id}")
def get_order(id: int) -> Order:
    """Look up one order."""
    if id > 100:
        raise HTTPException(404, "No such order.")
    return Order(id=id, total=120)


@app.post("/orders/{id}/refunds")
def create_refund(id: int, refund: Refund, idempotency_key: Annotated[str, Header()]):
    return {"order": id, "key": idempotency_key, **refund.model_dump()}


@app.post("/orders/{id}/notes")
def add_note(id: int, text: Annotated[str, Form()], tags: Annotated[list[str], Form()]):
    return {"order": id, "text": text, "tags": tags}


@app.get("/customers/purge")
def purge_customers():
    return "purged"


@app.get("/customers/{id}")
def get_customer(id: str, x_region: Annotated[str | None, Header()] = None):
    return {"id": id, "region": x_region}


@app.get("/customers/{id}/close")
def close_customer(id: str):
    return "closed"


@app.put("/customers/{id}")
def replace_customer(id: str, customer: Customer):
    return {"was": id, "now": customer}


@app.patch("/customers/{id}")
def change_customer(id: str, change: CustomerChange):
    return change.model_dump(exclude_unset=True)


def _add_plain_resource(name):
    app.get(f"/{name}s/{{id}}", name=f"get_{name}")(lambda id: {name: id})
    app.delete(f"/{name}s/{{id}}", name=f"delete_{name}")(lambda id: {"deleted": id})


for name in ("invoice", "coupon", "plan"):
    _add_plain_resource(name)
