"""The ids of the cards' buttons and modals. Buttons outlive deploys, so these never change."""

APPROVE = "sayso_approve"
DECLINE = "sayso_decline"
DECLINE_WITH_REASON = "sayso_decline_reason"
EDIT = "sayso_edit"
REVIEW = "sayso_review"
PREVIOUS_PAGE = "sayso_previous_page"
TICK = "sayso_tick"
CSV = "sayso_csv"
CARRY_ON = "sayso_carry_on"
CARRY_ON_ALWAYS = "sayso_carry_on_always"
STOP = "sayso_stop"

REVIEW_MODAL = "sayso_review"
EDIT_MODAL = "sayso_edit"
REASON_MODAL = "sayso_decline_reason"
MODALS = (REVIEW_MODAL, EDIT_MODAL, REASON_MODAL)
