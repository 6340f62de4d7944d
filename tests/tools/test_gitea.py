"""OpenAPI tools against a real Gitea, from its own API document."""

from sayso.tools.openapi.document import Document


def test_the_command_in_the_error_converts_a_swagger_2_document(gitea):
    assert "issueEditIssue" in {each.id for each in Document(gitea.document, "spec").operations()}
