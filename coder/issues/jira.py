"""Issues on Jira Cloud and Jira Data Center."""

from collections.abc import Iterator
from typing import Any

from coder.issues.adf import as_markdown
from coder.issues.api import Api, NotFound
from coder.issues.report import Attachment, Report, comment, downloader
from coder.issues.sites import Site, path_under


def read_issue(api: Api, site: Site, key: str) -> Report:
    issue = api.get(f"/issue/{key}", fields="summary,description,environment,attachment,security")
    if issue["key"] != key:
        raise NotFound(f"{api.subject} has moved to {issue['key']}. Give that key if you mean it.", 301)
    fields = issue["fields"]
    body = _text(fields.get("description"))
    if environment := _text(fields.get("environment")):
        body += f"\n\n## Environment\n\n{environment}"
    return Report(
        key,
        fields["summary"],
        f"{site.url}/browse/{key}",
        body,
        list(_comments(api, key)),
        [_attachment(api, site, each) for each in fields.get("attachment") or ()],
        closes=f"Refs {key}",
        confidential=bool(fields.get("security")),
    )


def _text(field: dict[str, Any] | str | None) -> str:
    """Data Center gives wiki markup, which a model reads as it is."""
    return as_markdown(field) if isinstance(field, dict) else field or ""


def _comments(api: Api, key: str) -> Iterator[str]:
    start = 0
    for _ in api.page_numbers():
        page = api.get(f"/issue/{key}/comment", startAt=start, maxResults=100)
        for each in page["comments"]:
            if not each.get("visibility"):
                yield comment((each.get("author") or {}).get("displayName"), _text(each["body"]))
        start += len(page["comments"])
        if not page["comments"] or start >= page["total"]:
            return


def _attachment(api: Api, site: Site, fields: dict[str, Any]) -> Attachment:
    name = fields["filename"]
    if site.is_jira_cloud:
        return Attachment(name, downloader(api, f"/attachment/content/{int(fields['id'])}?redirect=false"))
    folder = f"{site.url}/secure/attachment"
    path = path_under(fields["content"], folder)
    return Attachment(name, downloader(api.at(folder), path) if path else None)
