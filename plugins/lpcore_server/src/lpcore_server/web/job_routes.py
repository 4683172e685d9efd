"""/api/jobs and /api/comparison"""

import tempfile
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse, HTMLResponse

from lpcore import InputError, report
from lpcore_server.catalogue import Catalogue
from lpcore_server.errors import Conflict, Missing
from lpcore_server.jobs import naming, orders
from lpcore_server.jobs.folder import JobFolder
from lpcore_server.jobs.queue import Queue
from lpcore_server.jobs.showing import Shown
from lpcore_server.records import Budgets, Job, JobDetails, JobSummary, Order
from lpcore_server.store import Store
from lpcore_server.web.downloads import download, zipped
from lpcore_server.web.refusals import LOCKED, POLICY
from lpcore_server.wording import Wording
from lpcore_server.workspace import Workspace

INERT = {POLICY: f"{LOCKED}; style-src 'unsafe-inline'; img-src data:; font-src data:; sandbox"}


def routes(workspace: Workspace, store: Store, queue: Queue, catalogue: Catalogue) -> APIRouter:
    router, wording = APIRouter(prefix="/api", tags=["Jobs"]), Wording(catalogue)
    shown = Shown(workspace, store, wording)

    def ended(id: str) -> tuple[Job, JobFolder]:
        if (job := store.jobs.get(id)).is_active:
            raise Conflict(f"The job is still {job.state}. Wait for it to end.")
        return job, JobFolder(workspace, job)

    @router.get("/jobs")
    def list_jobs(using: str | None = None) -> list[JobSummary]:
        """Every job, newest first. With using=uploads/ID or jobs/ID, only those that take files from there."""
        return [
            shown.summary(job) for job in reversed(store.jobs.all()) if using is None or using in job.sources
        ]

    @router.post("/jobs", status_code=201)
    def submit(order: Order) -> JobSummary:
        """Queue a job: tune, prune, runtime or convert."""
        return shown.summary(queue.add(orders.accept(order, catalogue, workspace, store)))

    @router.get("/jobs/{id}")
    def get_job(id: str) -> JobDetails:
        """A job with its progress, trials, log and result."""
        with store.lock:
            job = store.jobs.get(id)
            ahead = [other.id for other in queue.waiting()].index(id) if job.state == "queued" else 0
        return shown.details(job, ahead)

    @router.post("/jobs/{id}/cancel")
    def cancel(id: str) -> JobSummary:
        """Stop a job. A running one first writes its report, and so ends some seconds later."""
        return shown.summary(queue.cancel(id))

    @router.post("/jobs/{id}/resume")
    def resume(id: str, budgets: Budgets | None = None) -> JobSummary:
        """Queue a job again that was cancelled, failed, or used up its budget. It repeats no finished trial."""
        with store.lock:
            job, _ = ended(id)
            if job.state == "finished" and not shown.is_out_of_budget(job):
                raise Conflict("The job has finished its search, and cannot be resumed. Start a copy of it.")
            given = budgets.model_dump(exclude_unset=True) if budgets else {}
            return shown.summary(queue.resume(job, orders.with_budgets(job, given, catalogue, workspace)))

    @router.delete("/jobs/{id}", status_code=204)
    def delete_job(id: str) -> None:
        """Delete a job that has ended, and its files."""
        queue.delete(id)

    @router.get("/jobs/{id}/report", response_class=HTMLResponse)
    def get_report(id: str) -> HTMLResponse:
        """The job's report."""
        job, folder = ended(id)
        if not (path := folder.out / "report.html").is_file():
            raise Missing("This job has no report, since it made no search.")
        return HTMLResponse(wording.page(workspace.shorten(path.read_text("utf-8")), job.id), headers=INERT)

    @router.get("/jobs/{id}/model", response_class=FileResponse)
    def get_model(id: str) -> FileResponse:
        """The model that the job made: one file, or a zip file with its weights, settings and tokenizer."""
        job, folder = ended(id)
        if not job.output or not (files := folder.model_files()):
            raise Missing(
                "This job made no model that meets its goal. Its archive has any closest candidate."
            )
        name = shown.download_name(job)
        return zipped(files, folder.out, name, workspace) if files[1:] else download(files[0], name)

    @router.get("/jobs/{id}/archive", response_class=FileResponse)
    def get_archive(id: str) -> FileResponse:
        """The whole output folder, as a zip file."""
        job, folder = ended(id)
        return zipped(folder.outputs(), folder.out, f"{naming.file_stem(job.name)}-all.zip", workspace)

    @router.get("/comparison", response_class=HTMLResponse)
    def compare(job: Annotated[list[str], Query()]) -> HTMLResponse:
        """A page that sets several jobs side by side, and says which to ship: job=ID&job=ID."""
        if len(chosen := [ended(id) for id in dict.fromkeys(job)]) < 2:
            raise InputError("Choose at least two jobs to compare.")
        names: list[str] = []
        for each, _ in chosen:
            if not shown.outcome(each):
                raise InputError(
                    f"The job {each.name!r} has not finished a search, so it has nothing to compare."
                )
            names.append(naming.unique(each.name, names))
        with tempfile.TemporaryDirectory(dir=workspace.scratch) as scratch:
            path = report.write_page([folder.out for _, folder in chosen], Path(scratch, "page.html"), names)
            page = wording.page(workspace.shorten(path.read_text("utf-8")), *job)
        return HTMLResponse(page, headers=INERT)

    return router
