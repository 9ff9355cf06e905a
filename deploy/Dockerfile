# From the repository's root: docker build -f deploy/Dockerfile -t jobtide:0.3.0 .
ARG BASE=python:3.11-slim

FROM ${BASE} AS build
WORKDIR /src
COPY . .
# As constraints, the tests' pins fix each version and add no package. pip compiles the bytecode.
RUN python -m venv --without-pip /opt/jobtide \
    && pip --python /opt/jobtide/bin/python install --no-cache-dir --constraint requirements-dev.txt '.[all]'

FROM ${BASE}
# The base has no bytecode for the standard library, and on a read-only root each start would compile it anew.
RUN python -m compileall -q -x '/(site-packages|test|tests|idlelib|lib2to3|tkinter)/' \
    "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"
COPY --from=build /opt/jobtide /opt/jobtide
ENV PATH=/opt/jobtide/bin:$PATH
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["jobtide"]
CMD ["run"]
