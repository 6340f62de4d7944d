"""The example workspace. None of these people exists."""

from sayso_playground import Channel, Person, Workspace

ADMIN, APPROVER, BYSTANDER = "U0CAT", "U0ANN", "U0DAN"
SUPPORT, APPROVALS = "C0SUPPORT", "C0APPROVALS"


def workspace() -> Workspace:
    example = Workspace("Example help desk").add(
        Person(ADMIN, "Cat Chen", title="Sayso admin", is_admin=True),
        Person(APPROVER, "Ann Archer", title="Team lead and approver"),
        Person("U0BOB", "Bob Baker", title="Team lead and approver"),
        Person(BYSTANDER, "Dan Diaz", title="A bystander"),
    )
    return example.add(
        Channel(SUPPORT, "support", set(example.people), "Example data: nothing here is real"),
        Channel(APPROVALS, "approvals", set(example.people), "Switch to Ann to decide these"),
    )
