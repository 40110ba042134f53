"""Clean up a file that was pasted from a terminal, a chat or a web page."""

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
_PRINT_COMMANDS = {"cat", "type", "more", "less", "get-content", "gc", "list", "freeze", "export"}
_MAX_PROMPT_LENGTH = 500
_LOOKALIKES = str.maketrans({"\u00a0": " ", "\u202f": " ", "\u200b": None, "\x1a": None})


def clean_pasted_text(text: str) -> str:
    """Return the text without code fences, prompts and common indentation, keeping line numbers.

    Everything else stays, inside or outside a fence, for the parser to accept or reject.
    """
    lines = text.translate(_LOOKALIKES).split("\n")
    lines = ["" if _FENCE.fullmatch(line) else line for line in lines]
    non_blank = [number for number, line in enumerate(lines) if line.strip()]
    for number in non_blank[:1] + non_blank[-1:]:
        if _is_prompt(lines[number]):
            lines[number] = ""
    return textwrap.dedent("\n".join(lines))


def _is_prompt(line: str) -> bool:
    """Return whether the line is a bare prompt, or one with the command that printed the file.

    `> torch` and `$ pip install torch` name a package, so they must not be dropped.
    """
    prompt = _PROMPT.fullmatch(line) if len(line) < _MAX_PROMPT_LENGTH else None
    if prompt is None:
        return False
    words = prompt["command"].lower().split()
    return not words or (not _PRINT_COMMANDS.isdisjoint(words) and "install" not in words)
