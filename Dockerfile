# Three targets: cpu (the default) and gpu serve; train also trains. See docs/operations.md.

# Any Debian or Ubuntu image with Python 3.11 or later and its venv module.
ARG BASE_IMAGE=docker.io/library/python:3.12-slim

FROM ${BASE_IMAGE} AS builder
# For a mirror, or for PyTorch's index of CPU builds. None of them reaches the final images.
ARG PIP_INDEX_URL
ARG PIP_EXTRA_INDEX_URL
ARG PIP_FIND_LINKS
ARG PIP_CERT
# buildah hands a stage's environment down to those that start from it, but not its arguments.
ENV PIP_INDEX_URL=$PIP_INDEX_URL PIP_EXTRA_INDEX_URL=$PIP_EXTRA_INDEX_URL \
    PIP_FIND_LINKS=$PIP_FIND_LINKS PIP_CERT=$PIP_CERT
ENV PATH=/opt/kni/bin:$PATH PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python3 -m venv /opt/kni
WORKDIR /src
COPY pyproject.toml constraints.txt scripts/requirements.py ./

# The code is a layer of its own, so a change to it neither installs nor ships the libraries again.
FROM builder AS code
COPY . .
RUN pip install --no-deps --no-warn-script-location --prefix /code .

FROM builder AS cpu-libraries
RUN python requirements.py --cpu-runtime >requirements.txt && pip install -r requirements.txt

FROM builder AS gpu-libraries
RUN python requirements.py cuda >requirements.txt \
    && pip install -r requirements.txt -c constraints.txt

FROM builder AS train-libraries
RUN python requirements.py train >requirements.txt \
    && pip install -r requirements.txt -c constraints.txt

FROM ${BASE_IMAGE} AS runtime
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /tmp kni
# Only /tmp is written to. `::` is every IPv4 and IPv6 address, so the server needs a key.
ENV PATH=/opt/kni/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 KNI_HOST=::
# GKE mounts the NVIDIA driver's libraries here, and does not tell the dynamic linker.
ENV LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/local/nvidia/lib64
WORKDIR /tmp
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["kni"]
CMD ["serve"]

FROM runtime AS train
# PyTorch runs some GPU operations through Triton, which compiles a Python extension at run time.
# The python:* images have the headers already. Debian's and Ubuntu's own Python needs a package.
USER 0:0
RUN include=$(python3 -c 'import sysconfig; print(sysconfig.get_config_var("INCLUDEPY"))') \
    && headers=$([ -e "$include/Python.h" ] || echo "lib${include##*/}-dev") \
    && apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        gcc libc6-dev $headers \
    && rm -rf /var/lib/apt/lists/*
USER 10001:10001
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=train-libraries /opt/kni /opt/kni
COPY --from=code /code /opt/kni
CMD ["--help"]

FROM runtime AS gpu
# Asked for by name, so that a missing GPU is an error and not a slow server.
ENV KNI_DEVICE=cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
COPY --from=gpu-libraries /opt/kni /opt/kni
COPY --from=code /code /opt/kni

FROM runtime AS cpu
COPY --from=cpu-libraries /opt/kni /opt/kni
COPY --from=code /code /opt/kni
