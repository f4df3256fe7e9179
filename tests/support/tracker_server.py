"""A strict stand-in for GitHub, GitLab, Jira and Linear on loopback.

To extend it, subclass TrackerServer and mark methods with `@route`. Each takes the Request and the pattern's groups,
and returns a Reply or plain data. A request that no route takes fails the test when the server closes.
"""

import json
import re
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from tests.support.web import Handler, Server

PROJECT = "acme/calc"
GITHUB = f"/api/v3/repos/{PROJECT}"
GITLAB = f"/api/v4/projects/{quote(PROJECT, safe='')}"


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Reply:
    body: object = None
    status: int = 200
    headers: dict = field(default_factory=dict)


NOT_FOUND = Reply({"message": "Not Found"}, 404)


def route(method, pattern):
    def mark(function):
        function.route = method, pattern
        return function

    return mark


class TrackerServer(Server):
    PAGE = 2

    def __init__(self, kind="github", authorization="Bearer tracker-token-0001", private=False):
        self.kind, self.authorization, self.private = kind, authorization, private
        self.token = authorization.split()[-1]
        self.pages = {}  # by path: data or a Reply. A list is served in pages.
        self.graphql = None  # a function from the query and its variables to the reply
        self.seen, self.unexpected = [], []
        super().__init__(Routes)
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.host}"
        self.git_url = f"{self.url}/{PROJECT}.git"

    def settings(self, extra=""):
        """The token is then read from TRACKER_TOKEN."""
        table = f'[trackers."{self.host}"]\nkind = "{self.kind}"\nurl = "{self.url}"\n'
        return f'{table}token_variable = "TRACKER_TOKEN"\n{extra}\n'

    def add_issue(self, number, title="add subtracts", body="add(2, 2) gives 0.", comments=(), **fields):
        """On GitHub or GitLab. A comment is its text, or its fields."""
        comments = [{"body": each} if isinstance(each, str) else each for each in comments]
        if self.kind == "github":
            path, url = f"{GITHUB}/issues/{number}", f"{self.url}/{PROJECT}/issues/{number}"
            issue = {"number": number, "body": body, "html_url": url, "state": "open"}
            usual = {"user": {"login": "ann"}, "node_id": "", "minimized": None}
            self.pages[f"{path}/comments"] = [usual | each for each in comments]
        else:
            path, url = f"{GITLAB}/issues/{number}", f"{self.url}/{PROJECT}/-/issues/{number}"
            issue = {"iid": number, "description": body, "web_url": url, "state": "opened"}
            self.pages[f"{path}/notes"] = [{"author": {"username": "ann"}} | each for each in comments]
        self.pages[path] = issue | {"title": title} | fields
        return url

    def add_pull(self, number, sha, branch, threads, title="Fix add", from_fork=False, is_open=True):
        """On GitHub or GitLab. A thread is its path, line, text and whether it is resolved."""
        add = self._add_github_pull if self.kind == "github" else self._add_gitlab_pull
        return add(number, sha, branch, threads, title, from_fork, is_open)

    def _add_github_pull(self, number, sha, branch, threads, title, from_fork, is_open):
        self.add_issue(number, title, pull_request={})
        head = {"sha": sha, "ref": branch, "repo": {"id": 1 + from_fork}}
        path, url = f"{GITHUB}/pulls/{number}", f"{self.url}/{PROJECT}/pull/{number}"
        self.pages[path] = {"number": number, "html_url": url, "title": title, "state": "open" if is_open else "closed"}
        self.pages[path] |= {"head": head, "base": {"ref": "main", "repo": {"id": 1}}}
        self.pages[f"{path}/comments"] = [
            {"id": index, "node_id": "", "path": file, "line": line, "body": text, "user": {"login": "ann"}}
            for index, (file, line, text, _) in enumerate(threads, 1)
        ]

        def review_threads(query, variables):
            index = int(variables["after"] or 0)
            nodes = [
                {"isResolved": resolved, "path": file, "line": line, "originalLine": line}
                | {"comments": {"nodes": [{"body": text, "isMinimized": False, "author": {"login": "ann"}}]}}
                for file, line, text, resolved in threads[index : index + 1]
            ]
            page = {"nodes": nodes, "pageInfo": {"hasNextPage": index + 1 < len(threads), "endCursor": str(index + 1)}}
            return {"data": {"repository": {"pullRequest": {"reviewThreads": page}}}}

        self.graphql = review_threads
        return url

    def _add_gitlab_pull(self, number, sha, branch, threads, title, from_fork, is_open):
        path, url = f"{GITLAB}/merge_requests/{number}", f"{self.url}/{PROJECT}/-/merge_requests/{number}"
        self.pages[path] = {"title": title, "state": "opened" if is_open else "merged", "sha": sha}
        self.pages[path] |= {"iid": number, "web_url": url, "target_branch": "main"}
        self.pages[path] |= {"source_branch": branch, "source_project_id": 1 + from_fork, "target_project_id": 1}
        note = {"author": {"username": "ann"}, "resolvable": True}
        self.pages[f"{path}/discussions"] = [
            {"notes": [note | {"body": text, "resolved": resolved, "position": {"new_path": file, "new_line": line}}]}
            for file, line, text, resolved in threads
        ]
        return url

    def paged(self, request, items):
        page = int(request.query.get("page", 1))
        following = f'<{self.url}{request.path}?{urlencode(request.query | {"page": page + 1})}>; rel="next"'
        headers = {"Link": following} if page * self.PAGE < len(items) else {}
        return Reply(items[(page - 1) * self.PAGE : page * self.PAGE], headers=headers)

    def refusal(self, request):
        given = request.headers["Authorization"]
        if given not in (None, self.authorization) or (not given and request.method != "GET"):
            return Reply({"message": "Bad credentials"}, 401)
        return NOT_FOUND if self.private and not given else None

    def answer(self, request):
        self.seen.append(request)
        if refusal := self.refusal(request):
            return refusal
        for name in dir(type(self)):
            method, pattern = getattr(getattr(type(self), name), "route", (None, ""))
            if method == request.method and (found := re.fullmatch(pattern, request.path)):
                return getattr(self, name)(request, *found.groups())
        if request.method == "GET" and request.path in self.pages:
            page = self.pages[request.path]
            page = page(request) if callable(page) else page
            return self.paged(request, page) if isinstance(page, list) else page
        if not (request.method == "GET" and re.search(r"/(issues?|pulls|merge_requests)/[\w-]+$", request.path)):
            self.unexpected.append(f"{request.method} {request.path}")
        return NOT_FOUND

    @route("POST", "(?:/api)?/graphql")
    def query(self, request):
        return self.graphql(request.json["query"], request.json["variables"])

    def __exit__(self, *error):
        super().__exit__(*error)
        assert not self.unexpected


class Routes(Handler):
    def do_GET(self):
        url = urlsplit(self.path)
        request = Request(self.command, url.path, dict(parse_qsl(url.query)), self.headers, b"".join(self.body()))
        reply = self.server.answer(request)
        reply = reply if isinstance(reply, Reply) else Reply(reply)
        if isinstance(reply.body, bytes):
            self.reply(reply.body, reply.status, reply.headers)
        else:
            headers = {"Content-Type": "application/json"} | reply.headers
            self.reply(json.dumps(reply.body).encode(), reply.status, headers)

    do_POST = do_PUT = do_PATCH = do_DELETE = do_GET
