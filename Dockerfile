FROM python:3.13-slim-trixie AS build
WORKDIR /source
COPY . .
RUN python -m venv /opt/sayso && /opt/sayso/bin/pip install --no-cache-dir --constraint constraints.txt .

FROM python:3.13-slim-trixie
# Debian drops a package's old versions, so a pin would break the build at its next security update.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libseccomp2 \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home sayso \
    && install --directory --owner=sayso --group=sayso --mode=750 /config /run/sayso
COPY --from=build /opt/sayso /opt/sayso
ENV PATH="/opt/sayso/bin:$PATH" PYTHONUNBUFFERED=1
USER 1000:1000
# Mount or copy sayso.toml and the plugins here.
WORKDIR /config
ENTRYPOINT ["sayso"]
CMD ["--help"]
