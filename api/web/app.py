"""FastAPI in front, and Datasette over the projections behind it."""

import tomllib
from importlib.resources import files
from pathlib import Path

import msgspec
from datasette.app import Datasette
from fastapi import FastAPI, HTTPException, Response
from starlette.middleware.trustedhost import TrustedHostMiddleware

from api.verification import Verification
from audit import projections
from audit.analysis import analyze
from audit.study import VerifiedStudy, verify
from ledger import InputError, Log, VerificationError

DATABASE = "study"


def create_app(log: Log, scratch: Path) -> tuple[FastAPI, Verification]:
    """The site of the study as it is now. Its projections go in `scratch`."""
    database = scratch / f"{DATABASE}.db"
    study: VerifiedStudy | None = None
    try:
        study = verify(log)
        projections.project(study, database)
        verification = Verification.passed(study)
    except VerificationError as error:
        database.unlink(missing_ok=True)
        projections.project_unverified(log, error, database)
        study, verification = None, Verification.failed(error)

    app = FastAPI(title="ledger", openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    # Another site's page could otherwise read this one, by pointing its own name at loopback.
    app.add_middleware(TrustedHostMiddleware, allowed_hosts=["127.0.0.1", "localhost"])

    @app.get("/api/verify")
    def get_verification() -> Response:
        """As `ledger verify --json`."""
        return _json(verification)

    @app.get("/api/stages/{stage}/analysis")
    def get_analysis(stage: str) -> Response:
        """As `ledger analyze STAGE --json`."""
        if study is None:
            raise HTTPException(409, "the log does not verify, so results are withheld")
        try:
            return _json(analyze(study, stage))
        except InputError as error:
            raise HTTPException(404, str(error)) from None

    # At the root and last: under a prefix, Datasette writes the prefix twice into its links.
    app.mount("/", _datasette(database, verification).app())
    return app, verification


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


def _datasette(database: Path, verification: Verification) -> Datasette:
    described = tomllib.loads(files("api.web").joinpath("metadata.toml").read_text("utf-8"))
    state = (
        f"The log's {verification.size:,} events verified when this site was started."
        if verification.ok
        else f"THE LOG DOES NOT VERIFY, so results are withheld: {verification.problems[0]}"
    )
    return Datasette(
        immutables=[database],
        metadata={
            "title": "ledger" if verification.ok else "ledger: NOT VERIFIED",
            "description": state,
            "databases": {DATABASE: described | {"description": state}},
        },
        settings={"allow_download": False, "sql_time_limit_ms": 5000, "truncate_cells_html": 300},
    )
