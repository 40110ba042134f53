"""Remove credentials from URLs, and from text that contains URLs."""

import re

VARIABLE = r"\$\{([A-Z0-9_]+)\}"
"""pip's syntax for an environment variable in a requirements file."""
SECRET_PARAMETERS = "token|sig|key|secret|passw|pwd|credential|auth|policy|jwt"

# Logins that are safe to show: the user `git`, or one whose secret is a variable.
_PUBLIC_LOGIN = r"git|([\w.-]+:)?\$\{\w+\}(:\$\{\w+\})?"
# Also matches `:/`, as in a URL that went through Path, and a password with an unescaped slash.
_LOGIN_IN_TEXT = r"(?<=\w\w:/)(/?)([^\s/]*|[^\s/:@\[]+:(?!\d+/)\S{0,500})@"
_URL_IN_TEXT = r"""(?<=\w\w):/[^\s'"`]*[^\s'"`.,:;)]"""


def strip_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/?#]*@", "", url, count=1) if "@" in url else url


def redact_url(url: str, *, keep_variables: bool = False) -> str:
    """Return the URL without its login, conda's `/t/TOKEN`, or secret query parameters.

    With `keep_variables`, keep a login or a parameter whose secret is a `${VARIABLE}`.
    """
    if not (keep_variables and re.search(rf"://({_PUBLIC_LOGIN})@", url)):
        url = strip_login(url)
    # Without its scheme, as `redact` passes it, a file's URL is told by its empty host.
    if url.startswith(("file:", ":///")):
        return url
    url, hash_mark, fragment = url.partition("#")
    url, _, query = url.partition("?")
    # Package indexes may file a project under its initial: /packages/py3/t/tqdm/.
    if not re.search(r"/(packages|simple)/(.*/)?t/", url):
        url = re.sub(r"(?<!/)/t/[\w-]+(?=/|$)", "", url, count=1)
    kept = "&".join(
        parameter
        for parameter in query.split("&")
        if not re.search(rf"(?i){SECRET_PARAMETERS}|^x-(amz|goog)-", parameter.partition("=")[0])
        or (keep_variables and re.fullmatch(VARIABLE, parameter.partition("=")[2]))
    )
    return f"{url}{'?' if kept else ''}{kept}{hash_mark}{fragment}"


def redact(text: str) -> str:
    """Return the text with credentials removed from every URL in it."""
    if ":/" not in text:
        return text
    text = re.sub(
        _LOGIN_IN_TEXT, lambda m: m[0] if re.fullmatch(_PUBLIC_LOGIN, m[2]) else m[1], text
    )
    return re.sub(_URL_IN_TEXT, lambda url: redact_url(url[0], keep_variables=True), text)
