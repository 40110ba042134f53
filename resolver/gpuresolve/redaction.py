"""Taking secrets out of URLs, and out of any text that holds URLs."""

import re

VARIABLE = r"\$\{([A-Z0-9_]+)\}"
"""An environment variable, as pip finds it in a requirements file."""
SECRET_PARAMETERS = "token|sig|key|secret|passw|pwd|credential|auth|policy|jwt"

# A login that is no secret: git's own, or one whose secret is a variable.
_HARMLESS_LOGIN = r"git|([\w.-]+:)?\$\{\w+\}(:\$\{\w+\})?"
# As a path, a URL has lost one slash. A mistyped one has a password with a slash of its own.
_LOGIN_IN_TEXT = r"(?<=\w\w:/)(/?)([^\s/]*|[^\s/:@\[]+:(?!\d+/)\S{0,500})@"
_URL_IN_TEXT = r"""(?<=\w\w):/[^\s'"`]*[^\s'"`.,:;)]"""


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/?#]*@", "", url, count=1) if "@" in url else url


def without_credentials(url: str, *, keep_variables: bool = False) -> str:
    """A URL less its user and password, conda's `/t/TOKEN`, and secrets in its query.

    With `keep_variables`, a login or a parameter stays where its secret is a `${VARIABLE}`.
    """
    if not (keep_variables and re.search(rf"://({_HARMLESS_LOGIN})@", url)):
        url = without_login(url)
    if url.startswith("file:"):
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
    """Return a message without the credentials of the URLs in it."""
    if ":/" not in text:
        return text
    text = re.sub(
        _LOGIN_IN_TEXT, lambda at: at[0] if re.fullmatch(_HARMLESS_LOGIN, at[2]) else at[1], text
    )
    return re.sub(_URL_IN_TEXT, lambda url: without_credentials(url[0], keep_variables=True), text)
