# Any Debian-like image with Python 3.11 or later and its venv module will do.
ARG BASE=docker.io/library/python:3.11-slim-bookworm

FROM ${BASE} AS build
# pip stays in an environment of its own, so that the image ships without it.
RUN python3 -m venv /opt/pip && python3 -m venv --without-pip /opt/warmline
# These pins leave out the libraries that only read users' files: run those commands from a pip install.
COPY requirements/operator.txt /src/requirements.txt
RUN /opt/pip/bin/pip --python /opt/warmline/bin/python install --no-cache-dir --no-deps -r /src/requirements.txt

FROM build AS package
COPY pyproject.toml README.md LICENSE /src/
COPY operator /src/operator
RUN /opt/pip/bin/pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /src \
 && /opt/pip/bin/pip --python /opt/warmline/bin/python install --no-cache-dir --no-deps --root /package /wheels/*.whl

FROM ${BASE}
# Two layers, so that a change to the source pushes only the small one.
COPY --from=build /opt/warmline /opt/warmline
COPY --from=package /package/opt/warmline /opt/warmline
ENV PATH=/opt/warmline/bin:/usr/local/bin:/usr/bin:/bin PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1
# A number, because the kubelet cannot check runAsNonRoot against a name.
USER 65532:65532
EXPOSE 8080
ENTRYPOINT ["warmline"]
CMD ["run"]
