"""Reading a file or an email that someone has put in Slack. The bot's token goes only to Slack's hosts."""

import aiohttp
from yarl import URL

from sayso.attachments.reading import MAX_FILE_BYTES, TOO_LARGE, Attached
from sayso_bot.slack.api import Json, Slack, SlackRefused, SlackUnavailable, proxy_for

MOST_REDIRECTS = 3

_TIMEOUT = aiohttp.ClientTimeout(total=30)
_REDIRECTS = (301, 302, 303, 307, 308)
_GONE = "it has been deleted, or Sayso may not see it"
_REFUSALS = {
    "missing_scope": "the Slack app lacks the scope files:read. Paste in the text, or ask an admin to add it",
    "file_deleted": _GONE,
    "file_not_found": _GONE,
}


class _NotFetched(Exception):
    """The cause, as a clause that can follow the file's name."""


async def download(slack: Slack, file_id: str, name: str) -> Attached:
    """The file's content, or why there is none. Raises SlackUnavailable if it is worth trying again."""
    try:
        # A message may hold only a stub of the file, as it does in Slack Connect.
        file = (await slack.call("files.info", file=file_id))["file"]
        name = file.get("name") or name
        if is_email(file):
            return Attached(f"{name}.txt", email_as_text(file).encode(errors="replace"))
        return Attached(name, await _content(slack, file))
    except SlackRefused as refusal:
        return Attached(name, problem=_REFUSALS.get(refusal.code, f"Slack refused it ({refusal.code})"))
    except _NotFetched as cause:
        return Attached(name, problem=str(cause))
    except (aiohttp.ClientError, OSError) as error:
        raise SlackUnavailable(type(error).__name__) from None


def is_slacks_own(url: URL, api: URL) -> bool:
    """`api` is SLACK_API_URL, or Slack's usual one."""
    if (url.scheme, url.host, url.port) == (api.scheme, api.host, api.port):
        return True
    within = f".{url.host}".endswith((".slack.com", f".{api.host}"))
    return within and url.scheme == "https" and url.is_default_port()


async def _content(slack: Slack, file: Json) -> bytes:
    url, api = URL(file.get("url_private_download") or ""), URL(slack.client.base_url)
    if file.get("is_external") or not url.absolute or not is_slacks_own(url, api):
        raise _NotFetched("it is not kept in Slack. Download it, and attach the copy")
    if file.get("mimetype", "").startswith("application/vnd.slack-"):
        raise _NotFetched("it is a canvas or a list. Paste in the text, or attach it as CSV")
    if file["size"] > MAX_FILE_BYTES:
        raise _NotFetched(TOO_LARGE)
    async with aiohttp.ClientSession(timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar()) as session:
        for _ in range(MOST_REDIRECTS + 1):
            if not (trusted := is_slacks_own(url, api)) and url.scheme != "https":
                break
            headers = {"Authorization": f"Bearer {slack.client.token}"} if trusted else {}
            async with session.get(
                url, headers=headers, proxy=proxy_for(str(url)), allow_redirects=False
            ) as response:
                if response.status not in _REDIRECTS:
                    return await _body(response, file)
                url = url.join(URL(response.headers.get("Location", "")))
    raise _NotFetched("Slack sent Sayso to another address for it")


async def _body(response: aiohttp.ClientResponse, file: Json) -> bytes:
    if response.status == 429 or response.status >= 500:
        raise SlackUnavailable(f"http_{response.status}")
    if response.status != 200:
        raise SlackRefused(f"http_{response.status}")
    content = bytearray()
    while len(content) <= file["size"] and (chunk := await response.content.readany()):
        content += chunk
    is_a_page = response.content_type == "text/html" and file.get("mimetype") != "text/html"
    if is_a_page or len(content) != file["size"]:
        raise _NotFetched("Slack sent something else in its place, such as a sign-in page")
    return bytes(content)


def is_email(file: Json) -> bool:
    """Slack keeps an email that was sent to a channel as a file, whose content is a web page."""
    return file.get("mode") == "email"


def email_as_text(email: Json) -> str:
    """Its people, its subject and its words. What is attached to it is only named."""
    headers = {
        name.capitalize(): ", ".join(map(_person, email.get(name) or ())) for name in ("from", "to", "cc")
    }
    headers["Subject"] = email.get("subject") or ""
    headers["Attached, and not read"] = ", ".join(
        each.get("filename") or "a file" for each in email.get("attachments") or ()
    )
    head = "\n".join(f"{name}: {' '.join(value.split())}" for name, value in headers.items() if value)
    return f"{head}\n\n{email.get('plain_text') or '[Slack gave none of its words.]'}".strip()


def _person(person: Json) -> str:
    name, address = person.get("name"), person.get("address") or ""
    return f"{name} <{address}>" if name and name != address else address
