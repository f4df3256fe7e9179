"""The review's screen, as a terminal would draw it."""

import pyte

from tests.support.project import exit_code

OPEN = "quit for now"


class Screen:
    def __init__(self, terminal):
        self.terminal = terminal
        self.raw = ""
        rows, columns = terminal.getwinsize()
        self._screen = pyte.Screen(columns, rows)
        self._stream = pyte.Stream(self._screen)
        self._feed(terminal.buffer)
        terminal.buffer = ""

    @property
    def text(self):
        return "\n".join(self._screen.display)

    def shows(self, *texts):
        """Waits until all of them are on the screen."""
        while not all(text in self.text for text in texts):
            try:
                self._feed(self.terminal.read_nonblocking(1 << 16, 90))
            except Exception as error:
                raise AssertionError(f"{texts} never appeared on:\n{self.text}") from error
        return self.text

    def press(self, keys, *then):
        self.terminal.send(keys)
        return self.shows(*then)

    def close_with(self, keys):
        """Returns what stays on the terminal."""
        self.terminal.send(keys)
        assert exit_code(self.terminal) == 0, self.terminal.before
        return self.terminal.before.rpartition("\x1b[?1049l")[2]

    def _feed(self, data):
        self.raw += data
        # pyte has no second screen, so leaving or entering it becomes a clearing.
        self._stream.feed(data.replace("\x1b[?1049h", "\x1b[2J").replace("\x1b[?1049l", "\x1b[2J\x1b[H"))
