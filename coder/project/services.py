"""The companion containers that a policy asks for."""

from coder.project.site import Site
from sandbox.session import Sandbox


class Services:
    def __init__(self, site: Site) -> None:
        """Prepares their images, before any model is called."""

    def start_beside(self, sandbox: Sandbox) -> None:
        """Returns once each answers on the sandbox's localhost. They end when the sandbox does."""
