# From the repository's root: docker build -f deploy/Dockerfile --target cpu -t alleyfix:cpu .
FROM python:3.12-slim AS installed
ENV PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 ALLEYFIX_CACHE=/data/cache HOME=/tmp
COPY . /source
# PyTorch only exports models, so its CPU build does for every image.
RUN pip install --constraint /source/requirements.lock --index-url https://download.pytorch.org/whl/cpu --no-deps torch \
    && pip install --constraint /source/requirements.lock /source \
    && install -d -o 10001 -g 10001 /data
WORKDIR /data
ENTRYPOINT ["alleyfix"]

# The GPU wheels overwrite the CPU ones, and bring different versions of CUDA, so each has an image of its own.
FROM installed AS encoder-gpu
RUN pip uninstall -y onnxruntime && pip install --no-deps -r /source/deploy/encoder-gpu.lock
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

FROM installed AS index-gpu
RUN pip uninstall -y faiss-cpu && pip install --no-deps -r /source/deploy/index-gpu.lock
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001

FROM installed AS cpu
USER 10001:10001
