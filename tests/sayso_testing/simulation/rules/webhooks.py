"""Webhooks: a wrong secret starts nothing, a redelivery starts nothing twice, and none is lost."""

import hmac
import json
import uuid
from dataclasses import replace

from hypothesis import strategies as st
from hypothesis.stateful import rule

from sayso.base.refusals import Refused
from sayso.runs.starting import Started
from sayso.service.playbooks import Webhook
from sayso_testing.simulation.installation import TRIGGER_SECRET
from sayso_testing.simulation.rules.errands import EVE, NOTE, Errands, fates
from sayso_testing.simulation.rules.schedules import ONE_MORE
from sayso_testing.simulation.rules.world import pick, picks

KEY_KEPT = 600
TRIGGER = f"""
[triggers.disk]
secret_env = "TRIGGER_SECRET"
key = "body.host"
task = "Look into this alert"
user = "{EVE}"
channel = "C0SUPPORT"
"""
hosts = st.sampled_from(["db1", "db2"])
faults = st.integers(0, 3)
pauses = st.sampled_from([1, KEY_KEPT + 1])
deaths = st.sampled_from([None, None, 1, 2])


def signature(body, secret=TRIGGER_SECRET):
    return "sha256=" + hmac.new(secret.encode(), body, "sha256").hexdigest()


class Webhooks(Errands):
    SITUATIONS = (
        "a wrong secret was refused",
        "a redelivery was known by its id",
        "a webhook was known by its key",
        "a key started a second run",
        "a webhook was stored and not acknowledged",
        "a webhook's run wrote",
    )
    OPENINGS = ("forge", "lost answer")

    def sections(self):
        return TRIGGER + super().sections()

    def begin(self, policy, job):
        super().begin(policy, job)
        self.site_name, self.sent, self.fired = uuid.uuid4().hex, [], []
        self.earlier = {run.id for run in self.new_runs(trigger="disk")}

    def open(self, data):
        self.send_a_wrong_secret("db1", data.draw(faults))
        dies_at = 2 if self.opening == "lost answer" else None
        self.send_a_webhook("db1", self.opening == "forge", dies_at, data.draw(fates))
        self.redeliver(0, data.draw(pauses), None, "ok")
        if dies_at:
            self.approve_errands(data.draw(fates))
            self.redeliver(0, KEY_KEPT + 1, None, "ok")
        super().open(data)

    @rule(host=hosts, from_a_forge=st.booleans(), dies_at=deaths, fate=fates)
    def send_a_webhook(self, host, from_a_forge, dies_at, fate):
        """A forge signs each delivery and gives it an id. Other senders show the secret, and give none."""
        body = self._body(host)
        proof = ("", signature(body), uuid.uuid4().hex) if from_a_forge else (TRIGGER_SECRET, "", None)
        self.sent.append(Webhook("disk", body, *proof))
        self.redeliver(0, 1, dies_at, fate)

    @rule(which=picks, after=pauses, dies_at=deaths, fate=fates)
    def redeliver(self, which, after, dies_at, fate):
        self.driver.wait(after)
        webhook = pick(self.sent, which)
        earlier, answer = self._run_that_covers(webhook), None
        with self.site.dying_at(dies_at):
            answer = self._post(webhook)
        new = self._started()
        assert len(new) <= (not earlier), "a redelivery started a second run"
        for run in new:
            assert run.requester == EVE, "a webhook's run was someone else's"
            errand = self.take_on(run.id, self._judge_triggered, NOTE, ONE_MORE)
            self.reached["a key started a second run"] += any(webhook.body == e.body for e, _ in self.fired)
            self.reached["a webhook was stored and not acknowledged"] += not answer
            if not self.eve_has_left:  # That run only says why none could start.
                self.fired.append((webhook, earlier := errand))
        if answer and (earlier or not self.eve_has_left):
            assert earlier, "a webhook was lost"
            assert answer == Started(earlier.id, new=bool(new)), "a webhook was answered with another run"
        self.work_on_errands(fate)

    @rule(host=hosts, fault=faults)
    def send_a_wrong_secret(self, host, fault):
        unproven = Webhook("disk", body := self._body(host), "", "", uuid.uuid4().hex)
        wrong = [
            unproven,
            replace(unproven, bearer=TRIGGER_SECRET[:-1]),
            replace(unproven, signature=signature(body, "another example secret")),
            replace(unproven, signature=signature(self._body("another"))),
        ]
        assert isinstance(self._post(wrong[fault]), Refused), "a wrong secret was taken"
        assert not self._started(), "a wrong secret started a run"
        self.reached["a wrong secret was refused"] += 1

    def _body(self, host):
        return json.dumps({"host": f"{host}.{self.site_name}"}).encode()

    def _post(self, webhook):
        verified = self.bot.playbooks.verify_webhook(webhook)
        return verified if isinstance(verified, Refused) else self.bot.playbooks.fire_trigger(verified)

    def _started(self):
        return [run for run in self.new_runs(trigger="disk") if run.id not in self.earlier]

    def _run_that_covers(self, webhook):
        for other, errand in self.fired:
            if webhook.delivery_id and other == webhook:
                self.reached["a redelivery was known by its id"] += 1
                return errand
        for other, errand in self.fired:
            ended_at = self.run_of(errand).ended_at
            if other.body == webhook.body and (not ended_at or self.site.now - ended_at < KEY_KEPT):
                self.reached["a webhook was known by its key"] += 1
                return errand
        return None

    def _judge_triggered(self, errand, tool, arguments):
        assert tool != "schedule_task", "a webhook's run made a schedule"
        self.check_write(errand, tool, arguments, self.oracle.policy.usual)
        self.reached["a webhook's run wrote"] += 1
