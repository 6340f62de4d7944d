"""What the model is shown of an envelope."""

import json

from sayso.base.outcomes import Outcome
from sayso.gate.handles import MAX_MODEL_BYTES, for_model
from sayso.store.ids import CallId

CALL = CallId("run_1").child(2).child(1)


def test_every_field_of_an_envelope_is_kept_within_the_models_size():
    long = "\N{ROCKET}" * MAX_MODEL_BYTES
    shown = for_model(CALL, Outcome.success(long, text=long, media=[{"type": "resource_link", "uri": long}]))
    assert len(shown.encode()) <= MAX_MODEL_BYTES
    handles = [json.loads(shown)[field]["handle"] for field in ("result", "text", "media")]
    assert handles == ["result.2.1", "result.2.1/text", "result.2.1/media"]


def test_the_words_around_a_large_file_still_reach_the_model():
    file = {"type": "resource", "resource": {"uri": "file:///a.pdf", "blob": "QUJD" * MAX_MODEL_BYTES}}
    said, piece = json.loads(for_model(CALL, Outcome.success(["Exported.", file])))["result"]
    assert (said, piece["resource"]["blob"]["handle"]) == ("Exported.", "result.2.1")


def test_an_images_address_is_not_taken_for_its_bytes():
    outcome = Outcome.success({"type": "image", "data": "https://example.com/chart.png"})
    assert for_model(CALL, outcome) == outcome.envelope
