"""Real repositories over HTTP, for the servers that hold some."""

import os
import subprocess


def git_backend(root, method, path, query, headers, body, env=None):
    """The reply's body, status and headers."""
    env = (env or {"PATH": os.environ["PATH"]}) | {
        "GIT_PROJECT_ROOT": str(root),
        "GIT_HTTP_EXPORT_ALL": "1",
        "REMOTE_USER": "test",
        "REQUEST_METHOD": method,
        "PATH_INFO": path,
        "QUERY_STRING": query,
        "CONTENT_TYPE": headers.get("Content-Type", ""),
        "HTTP_CONTENT_ENCODING": headers.get("Content-Encoding", ""),
        "HTTP_GIT_PROTOCOL": headers.get("Git-Protocol", ""),
    }
    done = subprocess.run(["git", "http-backend"], env=env, input=body, capture_output=True)
    head, _, content = done.stdout.partition(b"\r\n\r\n")
    reply_headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
    return content, int(reply_headers.pop("Status", "200")[:3]), reply_headers
