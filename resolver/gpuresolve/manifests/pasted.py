"""Taking off what surrounds a file that was copied from a terminal, a chat or a web page."""

import re
import textwrap

_FENCE = re.compile(r"\s*(```|~~~)[\w .-]*")
# `$ cat x`, `(env) me@box:~$ pip freeze`, `[me@box ~]$ …`, `PS C:\> …`, `C:\Users>type x`
_PROMPT = re.compile(
    r"\s*(\([^()]*\) )?"
    r"([$%>\u276f]|[\w.-]+@[\w.-]+[: ][^$#%]*[$#%]"
    r"|\[[^]]*@[^]]*\][$#]|(PS )?[A-Za-z]:\\[^>]*>)"
    r"(?P<command>.*)"
)
_PRINTING = {"cat", "type", "more", "less", "get-content", "gc", "list", "freeze", "export"}
_LONGEST_PROMPT = 500
_LOOKALIKES = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\x1a": None})


def unwrapped(text: str) -> str:
    """The text without code fences, prompt lines and shared indentation. Lines keep their place.

    All else stays, inside a fence or outside it, for the file's reader to read or refuse.
    """
    lines = text.translate(_LOOKALIKES).split("\n")
    lines = ["" if _FENCE.fullmatch(line) else line for line in lines]
    written = [number for number, line in enumerate(lines) if line.strip()]
    for number in written[:1] + written[-1:]:
        if _is_prompt(lines[number]):
            lines[number] = ""
    return textwrap.dedent("\n".join(lines))


def _is_prompt(line: str) -> bool:
    """Whether it is a prompt alone, or with the command that printed the file.

    `> torch` and `$ pip install torch` name a package, so they must not be passed over.
    """
    prompt = _PROMPT.fullmatch(line) if len(line) < _LONGEST_PROMPT else None
    if prompt is None:
        return False
    words = prompt["command"].lower().split()
    return not words or (not _PRINTING.isdisjoint(words) and "install" not in words)
