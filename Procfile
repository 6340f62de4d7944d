# See docs/how-to/go-to-production.md.
# Honcho starts every line at once and stops them all when one exits,
# so under honcho `release` stays, and the others wait for it. `sandbox` is given no secrets.
# A platform stops a `web` process that it cannot reach, so that one listens on every address.
web: env SAYSO_HOST="${SAYSO_HOST:-0.0.0.0}" sayso bot --wait 60
worker: sayso worker --wait 60
api: sayso api --wait 60 --or-idle
sandbox: env -i PATH="$PATH" SAYSO_SANDBOX_URL="$SAYSO_SANDBOX_URL" SAYSO_SANDBOX_TOKEN="$SAYSO_SANDBOX_TOKEN" sayso sandbox
release: sayso migrate && sayso reload && while [ "$HONCHO_PROCESS_NAME" ]; do sleep 3600; done
