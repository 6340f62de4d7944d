"""An email that was sent to a channel. Slack keeps it as a file, whose content is a web page."""

from sayso_bot.slack.api import Json


def is_email(file: Json) -> bool:
    return file.get("mode") == "email"


def as_text(email: Json) -> str:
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
