FROM python:3.11-slim-bookworm AS build
WORKDIR /source
COPY . .
# The development lock is the one that also pins the extras.
ARG EXTRAS=postgres,s3
RUN python -m venv /opt/omnigent \
    && /opt/omnigent/bin/pip install --no-cache-dir -c tests/requirements.txt ".[$EXTRAS]"

FROM python:3.11-slim-bookworm
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install -y --no-install-recommends bubblewrap git tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 omnigent \
    && install -d -o omnigent -m 700 /data
COPY --from=build /opt/omnigent /opt/omnigent
ENV PATH=/opt/omnigent/bin:$PATH OMNIGENT_DATA_DIR=/data
USER omnigent
WORKDIR /home/omnigent
VOLUME /data
EXPOSE 8000
ENTRYPOINT ["tini", "--", "omnigent"]
CMD ["serve", "--host", "0.0.0.0"]
