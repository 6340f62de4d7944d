# See docs/operations.md. Honcho starts every line at once and stops them all when one exits,
# so under honcho `release` stays, and the others wait for it. `sandbox` is given no secrets.
web: sayso bot --wait 60
worker: sayso worker --wait 60
sandbox: env -i PATH="$PATH" SAYSO_SANDBOX_URL="$SAYSO_SANDBOX_URL" SAYSO_SANDBOX_TOKEN="$SAYSO_SANDBOX_TOKEN" sayso sandbox
release: sayso migrate && while [ "$HONCHO_PROCESS_NAME" ]; do sleep 3600; done
