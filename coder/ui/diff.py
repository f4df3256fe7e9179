"""A patch as coloured text. Nothing is cut."""

from rich.text import Text

from coder.ui.text import visible

STYLES = {"+": "green", "-": "red", "@": "cyan"}
REPEATS_THE_NAME = ("index ", "--- ", "+++ ")


def render_patch(patch: bytes) -> Text:
    text = Text()
    in_hunk = False
    for line in patch.decode(errors="surrogateescape").removesuffix("\n").split("\n"):
        if line.startswith("diff --git "):
            in_hunk = False
            names = line.removeprefix("diff --git ")
            old, new = names[: len(names) // 2], names[len(names) // 2 + 1 :]
            text.append(f"\n{visible(old[2:] if old[2:] == new[2:] else names)}\n", "bold")
        elif in_hunk := in_hunk or line.startswith("@@"):
            text.append(f"{visible(line)}\n", STYLES.get(line[:1], ""))
        elif not line.startswith(REPEATS_THE_NAME):
            text.append(f"{visible(line)}\n", "yellow")
    return text
