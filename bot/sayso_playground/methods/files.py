"""Finding a file, and the three steps of an upload."""

from sayso_playground.errors import Json, SlackError
from sayso_playground.methods.chat import writable_channel
from sayso_playground.methods.conversations import visible_channel
from sayso_playground.state import State, Upload, new_id
from sayso_playground.surfaces import File


def info(state: State, args: Json) -> Json:
    if not (file := state.files.get(args.get("file", ""))):
        raise SlackError("file_not_found")
    return {"file": file.payload() | {"url_private_download": f"{state.url}download/{file.id}"}}


def begin_upload(state: State, args: Json) -> Json:
    size = str(args.get("length", ""))
    if not args.get("filename") or not size.isdecimal() or not int(size):
        raise SlackError("invalid_arguments", "filename and a length above 0 are required")
    id = new_id("F")
    state.uploads[id] = Upload(args["filename"], int(size))
    return {"file_id": id, "upload_url": f"{state.url}upload/{id}"}


def receive(state: State, id: str, content: bytes) -> Json:
    if id not in state.uploads:
        raise SlackError("file_not_found")
    if len(content) != state.uploads[id].length:
        raise SlackError("invalid_arguments", "the upload is not of the length that was declared")
    state.uploads[id].content = content
    return {}


def complete_upload(state: State, args: Json) -> Json:
    listed = args.get("files")
    if not (listed and isinstance(listed, list) and all(isinstance(entry, dict) for entry in listed)):
        raise SlackError("invalid_arguments", "files must be an array of objects")
    channel = args.get("channel_id") or args.get("channels")
    if channel:  # Unlike chat.postMessage, this takes no user id.
        writable_channel(state, visible_channel(state, channel).id)
    files = []
    for entry in listed:
        upload = state.uploads.get(str(entry.get("id")))
        if not upload or upload.content is None:
            raise SlackError("file_not_found")
        title = entry.get("title") or upload.name
        files.append(File(entry["id"], upload.name, title, upload.content, channel, args.get("thread_ts")))
    if channel:
        comment = args.get("initial_comment")
        content = {"text": comment} if comment else {"blocks": args.get("blocks")}
        state.post(channel, content | {"thread_ts": args.get("thread_ts")}, files=tuple(files))
    for file in files:
        state.uploads.pop(file.id, None)
        state.files[file.id] = file
    return {"files": [file.payload() for file in files]}
