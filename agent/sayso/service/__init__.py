"""What the bot, the API and the command line may ask of the core: they change a run only through here.

`Service` has one attribute for each subject. The modules that it does not import (`doctor`, `login`,
`metrics`, `setup` and `what_if`) serve single commands, and most of them load the tools' libraries.
"""

from typing import Self

from sayso.approvals import sweeps
from sayso.config import Settings
from sayso.runs.core import Core
from sayso.service.accounts import Accounts
from sayso.service.cards import Cards
from sayso.service.gateway import Gateway
from sayso.service.on_call import OnCall
from sayso.service.people import Users
from sayso.service.playbooks import Playbooks
from sayso.service.runs import Runs
from sayso.service.undos import Undos
from sayso.store.room import Room
from sayso.store.wakeups import Wakeups


class Service:
    """Its subjects' methods all block, may raise DatabaseUnavailable, and use the policy then in force."""

    def __init__(self, core: Core) -> None:
        self.runs = Runs(core)
        self.cards = Cards(core)
        self.people = Users(core)
        self.accounts = Accounts(core)
        self.playbooks = Playbooks(core)
        self.undos = Undos(core)
        self.on_call = OnCall(core)
        self.gateway = Gateway(core)
        self.room = Room(core.db)
        self.settings = core.settings
        """The settings as this process loaded them. Their policy may no longer be the one in force."""
        self.wakeups = core.wakeups
        self.core = core
        """For hosting a worker, migrating, reading the audit log, and the bot's own tables."""

    @classmethod
    def open(cls, settings: Settings, wakeups: Wakeups | None = None) -> Self:
        """Raises ConfigError if a rule does not compile, or the database or Redis cannot be reached."""
        return cls(Core.open(settings, wakeups))

    def close(self) -> None:
        self.core.db.close()

    def reload(self, actor: str | None = None) -> list[str]:
        """Publish the policy, and apply it to the waiting cards. Returns the settings that need a restart."""
        self.core.publish_policy("reload", actor)
        sweeps.recount_waiting(self.core.db, self.core.in_force)
        return self.core.needing_restart()
