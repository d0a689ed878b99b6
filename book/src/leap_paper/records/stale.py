"""Finding the committed records that today's code would not produce, and making them again.

`make rerun` runs this module.
"""

import sys
from collections.abc import Sequence, Set

from leap_core.cloud.int8 import INT8
from leap_core.errors import LeapError, Unavailable
from leap_core.storage import digest
from leap_paper.chapters.catalogue import book_jobs
from leap_paper.records import provenance, store
from leap_paper.records.job import Job
from leap_paper.records.record import Record
from leap_paper.records.spending import core_minutes

# The Hub commit of each local cloud that the book uses. A record of another revision is stale.
CLOUD_REVISIONS = {
    "google/flan-t5-small": "0fc9ddf78a1e988dac52e2dac162b0ede4fd74ab",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "google/flan-t5-large": "0613663d0d48ea86ba8cb3d7a44f0f65dc596a2a",
    "HuggingFaceTB/SmolLM2-135M-Instruct": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
}


def reasons(jobs: Sequence[Job]) -> dict[str, str]:
    """Why each stale record of these jobs is stale, by its name. It needs no rows or models."""
    records = {record.name: record for record in store.records_in(store.committed_dir())}
    history = provenance.commits()
    # A shallow clone, or a copy of the files alone, cannot tell which commits exist.
    if not any(record.provenance["commit"] in history for record in records.values()):
        history = set()
    by_name = {}
    for job in jobs:
        if job.full_name in records:
            reason = _reason(job, records[job.full_name], history)
            if reason:
                by_name[job.full_name] = reason
    return by_name


def problems(jobs: Sequence[Job]) -> list[str]:
    """All that is wrong with the committed records of the book's `jobs`, each with its remedy."""
    job_names = {job.full_name for job in jobs}
    record_names = {record.name for record in store.records_in(store.committed_dir())}
    messages = [
        f"{job.full_name} has no record. Run `{job.command}` and `leap promote {job.experiment}`."
        for job in jobs
        if job.full_name not in record_names
    ]
    messages += [
        f"{name} has no job. Add one to chapters/catalogue.py, or delete the record."
        for name in sorted(record_names - job_names)
    ]
    messages += [
        f"{name} is stale: {reason}. Commit your change, and run `make rerun`."
        for name, reason in reasons(jobs).items()
    ]
    return messages


def rerun(jobs: Sequence[Job]) -> list[str]:
    """Make and promote the record of each stale job, quickest first. Return those still stale.

    Each is promoted as soon as it is made, so after a stop the next call goes on from there.
    """
    records = {record.name: record for record in store.records_in(store.committed_dir())}
    minutes = {name: core_minutes(records[name]) for name in reasons(jobs)}
    pending = [job for job in jobs if job.full_name in minutes]
    pending.sort(key=lambda job: minutes[job.full_name])
    print(f"{len(pending)} stale records: about {sum(minutes.values()) / 60:.1f} core-hours.")
    for job in pending:
        print(f"{job.full_name}: about {minutes[job.full_name]:.0f} core-minutes", flush=True)
        if provenance.is_modified():
            raise LeapError("The code has uncommitted changes, and a record must cite its commit.")
        try:
            record = store.obtain(job, recompute=True)
        except Unavailable as error:
            print(f"Skipped: {error}", flush=True)
            continue
        assert record.path
        store.promote_file(record.path)
    return list(reasons(jobs))


def _reason(job: Job, record: Record, history: Set[str]) -> str | None:
    """`history` has the repository's commits, or is empty if they are not known."""
    if record.method_version != job.method_version:
        return f"its method has gone from version {record.method_version} to {job.method_version}"
    if digest(record.settings) != digest(job.settings):
        return "its job has other settings now"
    cloud = record.inputs.get("cloud")
    if isinstance(cloud, dict) and "revision" in cloud:
        revision = cloud["revision"]
        if revision != CLOUD_REVISIONS.get(record.settings.get("cloud", ""), revision):
            return f"its cloud had the revision {revision[:7]}, which is not the book's"
        if cloud["backend"] == "ctranslate2" and cloud["precision"] != INT8:
            return "its cloud was quantised in another way"
    if history and record.provenance["commit"] not in history:
        return "it cites a commit that is not in the repository"
    return None


if __name__ == "__main__":
    try:
        if remaining := rerun(book_jobs()):
            sys.exit(f"{len(remaining)} records are still stale: {', '.join(remaining)}")
    except LeapError as error:
        sys.exit(str(error))
