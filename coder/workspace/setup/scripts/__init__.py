"""Programs that run during set-up, in the project's own Python, which may be as old as 3.8."""

FOLDER = "/tmp/.coder"
NAMES = ("build_tools.py", "renew_copies.py", "try_tests.py", "uv_install.py")
